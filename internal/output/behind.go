package output

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// WriteBehind keeps the disk busy with what has been written to f, until f is
// closed. Otherwise all of it would wait for the final sync, with the cores idle.
func WriteBehind(f *os.File) {
	const every = 50 * time.Millisecond
	raw, err := f.SyscallConn()
	if err != nil {
		return
	}
	var push func()
	push = func() {
		// The final sync reports any failure.
		if raw.Control(func(fd uintptr) { _ = unix.SyncFileRange(int(fd), 0, 0, unix.SYNC_FILE_RANGE_WRITE) }) == nil {
			time.AfterFunc(every, push)
		}
	}
	time.AfterFunc(every, push)
}
