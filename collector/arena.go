package collector

const (
	chunkSize     = 512
	chunkRoom     = chunkSize - 4
	chunksPerPage = 128
)

// An arena stores many growing byte strings as chains of equal chunks. Freed
// chunks are reused, so nothing is copied to grow, nothing fragments, and the
// garbage collector has nothing to scan or to find.
type arena struct {
	pages []*[chunksPerPage]chunk
	made  int    // chunks that were ever handed out
	used  int    // those of them now in a chain
	free  uint32 // the first of the others
}

type chunk struct {
	next uint32
	data [chunkRoom]byte
}

// A chain is one byte string in an arena. The zero chain is empty.
type chain struct {
	head, tail uint32
	size       int
}

func chunksIn(size int) int { return (size + chunkRoom - 1) / chunkRoom }

// chunksFor returns how many chunks ch needs to take n more bytes.
func (ch chain) chunksFor(n int) int { return chunksIn(ch.size+n) - chunksIn(ch.size) }

func (a *arena) at(i uint32) *chunk { return &a.pages[i/chunksPerPage][i%chunksPerPage] }

func (a *arena) take() uint32 {
	a.used++
	if a.used <= a.made {
		i := a.free
		a.free = a.at(i).next
		return i
	}
	if a.made%chunksPerPage == 0 {
		a.pages = append(a.pages, new([chunksPerPage]chunk))
	}
	a.made++
	return uint32(a.made - 1)
}

func (a *arena) write(ch *chain, p []byte) {
	for len(p) > 0 {
		filled := ch.size % chunkRoom
		if filled == 0 {
			i := a.take()
			if ch.size == 0 {
				ch.head = i
			} else {
				a.at(ch.tail).next = i
			}
			ch.tail = i
		}
		n := copy(a.at(ch.tail).data[filled:], p)
		ch.size += n
		p = p[n:]
	}
}

func (a *arena) appendTo(dst []byte, ch chain) []byte {
	for i, left := ch.head, ch.size; left > 0; left -= chunkRoom {
		c := a.at(i)
		dst = append(dst, c.data[:min(left, chunkRoom)]...)
		i = c.next
	}
	return dst
}

func (a *arena) release(ch chain) {
	if ch.size > 0 {
		a.at(ch.tail).next, a.free = a.free, ch.head
		a.used -= chunksIn(ch.size)
	}
}
