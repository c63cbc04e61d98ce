package hdf5

// The kinds of message in an object's header.
const (
	msgDataspace     = 0x01
	msgLinkInfo      = 0x02
	msgDatatype      = 0x03
	msgFillValue     = 0x05
	msgLink          = 0x06
	msgExternal      = 0x07
	msgLayout        = 0x08
	msgGroupInfo     = 0x0a
	msgFilters       = 0x0b
	msgAttribute     = 0x0c
	msgContinuation  = 0x10
	msgSymbolTable   = 0x11
	msgAttributeInfo = 0x15
)

type message struct {
	kind   int
	shared bool // data says where the message is
	data   []byte
}

// object returns the messages of the header at an address.
func (f *parser) object(address uint64) (messages []message) {
	var blocks []*cursor
	c := f.at(address, 6, "")
	modern := string(c.bytes(4)) == "OHDR"
	kindSize, afterFlags := 2, 3
	if modern {
		flags := c.int(2) >> 8
		kindSize, afterFlags = 1, flags>>2&1*2
		address += uint64(6 + flags>>5&1*16 + flags>>4&1*4)
		width := uint64(1) << (flags & 3)
		blocks = append(blocks, f.at(address+width, f.at(address, width, "").uint(int(width)), ""))
	} else {
		if c = f.at(address, 16, ""); c.int(1) != 1 {
			f.fail(Damaged("no object header at byte %d", address))
		}
		c.skip(7)
		blocks = append(blocks, f.at(address+16, c.uint(4), ""))
	}
	const maxMessages = 1 << 16
	for ; len(blocks) > 0 && f.err == nil; blocks = blocks[1:] {
		for c := blocks[0]; len(c.data) >= kindSize+3+afterFlags; {
			kind, size, flags := c.int(kindSize), c.int(2), c.int(1)
			c.skip(afterFlags)
			body := cursor{f, c.bytes(size)}
			if messages = append(messages, message{kind, flags&2 != 0, body.data}); len(messages) > maxMessages {
				f.fail(Unsupported("an object header of more than %d messages", maxMessages))
			}
			if kind == msgContinuation && modern {
				blocks = append(blocks, f.at(body.uint(8), body.uint(8)-checksumSize, "OCHK"))
			} else if kind == msgContinuation {
				blocks = append(blocks, f.at(body.uint(8), body.uint(8), ""))
			}
		}
	}
	return messages
}

const checksumSize = 4

// find returns the first message of a kind, or nil.
func (f *parser) find(messages []message, kind int) *cursor {
	for followed := false; ; followed = true {
		var c *cursor
		for _, m := range messages {
			if m.kind == kind {
				c = &cursor{f, m.data}
				if !m.shared {
					return c
				}
				break
			}
		}
		if c == nil {
			return nil
		}
		// A named datatype is kept in an object of its own.
		if version, place := c.int(1), c.int(1); followed || version < 2 || version > 2 && place != 2 {
			f.fail(Unsupported("a table of shared header messages"))
			return c
		}
		messages = f.object(c.uint(8))
	}
}

const (
	anyLevel       = -1
	treeHeaderSize = 24
)

// walkTree visits the leaves' children of a version 1 B-tree, in order.
func (f *parser) walkTree(address uint64, keySize, wantLevel int, visit func(key *cursor, child uint64)) {
	c := f.at(address, treeHeaderSize, "TREE")
	_, level, count := c.int(1), c.int(1), c.int(2)
	if wantLevel != anyLevel && level != wantLevel {
		f.fail(Damaged("the B-tree node at byte %d is at the wrong level", address))
	}
	for c = f.at(address+treeHeaderSize, uint64(count*(keySize+8)), ""); len(c.data) > 0; {
		key, child := c.bytes(keySize), c.uint(8)
		if level == 0 {
			visit(&cursor{f, key}, child)
		} else {
			f.walkTree(child, keySize, level-1, visit)
		}
	}
}
