package torrc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// locks are chattr's immutable and append-only flags. With either, not even root can replace a file.
const locks = 0x10 | 0x20

// whileUnlocked lifts a file's locks for as long as replace takes, and gives them to the new file.
func whileUnlocked(path string, replace func() error) error {
	before := getFlags(path)
	if before&locks == 0 {
		return replace()
	}
	if err := setFlags(path, before&^locks); err != nil {
		return err
	}
	err := replace()
	return errors.Join(err, setFlags(path, getFlags(path)|before&locks))
}

// getFlags returns 0 for a file that can't be opened, and on a file system that has none.
func getFlags(path string) uint32 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	value, _ := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	return value
}

func setFlags(path string, value uint32) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("chattr "+path, unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(value)))
}
