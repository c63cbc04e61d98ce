package hdf5

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNotFound reports a path that names no object.
var ErrNotFound = errors.New("the file has no dataset")

// A Link names an object in a group.
type Link struct {
	Name    string
	Address uint64

	kind   int    // 0 for a hard link
	target []byte // of any other kind, with its size before it
}

const softLink = 1

// links returns the links of the group whose header has these messages. Any other object has none.
func (f *parser) links(messages []message) (links []Link) {
	if c := f.find(messages, msgSymbolTable); c != nil {
		links = f.symbols(c.uint(8), c.uint(8))
	}
	addLink := func(c *cursor) {
		flags := c.int(2) >> 8
		link := Link{kind: c.int(flags >> 3 & 1)}
		c.skip(flags>>2&1*8 + flags>>4&1)
		link.Name = string(c.bytes(c.int(1 << (flags & 3))))
		if link.kind == 0 {
			link.Address = c.uint(8)
		} else {
			link.target = c.data
		}
		links = append(links, link)
	}
	for _, m := range messages {
		if m.kind == msgLink {
			addLink(&cursor{f, m.data})
		}
	}
	if c := f.find(messages, msgLinkInfo); c != nil {
		c.skip(c.int(2) >> 8 & 1 * 8)
		heap, tree := c.uint(8), c.uint(8)
		if heap != undefined {
			f.denseLinks(heap, tree, addLink)
		}
	}
	return links
}

// symbols returns the links of a group of the original kind.
func (f *parser) symbols(tree, heap uint64) (links []Link) {
	c := f.at(heap, 32, "HEAP")
	c.skip(4)
	size, _, address := c.uint(8), c.uint(8), c.uint(8)
	names := f.at(address, size, "").data
	nameAt := func(offset int) []byte {
		name, _, _ := bytes.Cut(names[min(offset, len(names)):], []byte{0})
		f.consume(uint64(len(name)))
		return name
	}
	f.walkTree(tree, 8, anyLevel, func(_ *cursor, node uint64) {
		const entrySize, cachedSoftLink = 40, 2
		count := f.at(node, 8, "SNOD").uint(4) >> 16
		for c := f.at(node+8, count*entrySize, ""); len(c.data) > 0; c.skip(12) {
			link := Link{Name: string(nameAt(c.int(8))), Address: c.uint(8)}
			cacheType, _, targetOffset := c.int(4), c.int(4), c.int(4)
			if cacheType == cachedSoftLink {
				target := nameAt(targetOffset)
				link.kind, link.target = softLink, append(fields{}.int(2, len(target)), target...)
			}
			links = append(links, link)
		}
	})
	return links
}

// resolve returns the header of the object at a path such as "index/len". The empty path is the root group's.
func (f *parser) resolve(root uint64, path string) []message {
	messages := f.object(root)
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		links := f.links(messages)
		i := slices.IndexFunc(links, func(link Link) bool { return link.Name == name })
		if i < 0 {
			f.fail(fmt.Errorf("%w /%s", ErrNotFound, path))
			return nil
		}
		if links[i].kind != 0 {
			f.fail(Unsupported("a soft or external link for /%s", path))
		}
		messages = f.object(links[i].Address)
	}
	return messages
}

// ListDatasets returns the paths of up to maxCount datasets, nearest to the root first. It stops at any damage.
func (file *File) ListDatasets(maxCount int) (paths []string) {
	f := file.newParser()
	visited := map[uint64]bool{}
	for queue := []Link{{Address: file.root}}; len(queue) > 0 && len(paths) < maxCount && f.err == nil; queue = queue[1:] {
		parent := queue[0]
		messages := f.object(parent.Address)
		if f.find(messages, msgLayout) != nil {
			paths = append(paths, parent.Name)
		}
		for _, link := range f.links(messages) {
			if link.kind == 0 && !visited[link.Address] {
				visited[link.Address] = true
				link.Name = parent.Name + "/" + link.Name
				f.consume(uint64(len(link.Name)))
				queue = append(queue, link)
			}
		}
	}
	return paths
}
