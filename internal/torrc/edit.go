package torrc

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cellshift/cellshift/internal/output"
)

const (
	// accessList is where setfacl may have let tor's user in. A tor that can't read its torrc exits at a reload.
	accessList   = "system.posix_acl_access"
	maxAttribute = 64 << 10
)

func (o Option) isPatchOption() bool { return strings.HasPrefix(o.Name, "celltrace") }

// needsPatch reports whether an option is the patch's, or includes a file that is only for the patch, as a study's is.
func (o Option) needsPatch() bool {
	if !o.isInEffect() || o.Name != "%include" {
		return o.isInEffect() && o.isPatchOption()
	}
	options, err := read(o.Value, 1, false) // fails for a directory or a pattern, to which other files may be added
	isOther := func(o Option) bool { return !o.isPatchOption() && o.Name != "safelogging" }
	return err == nil && slices.ContainsFunc(options, Option.isPatchOption) && !slices.ContainsFunc(options, isOther)
}

// walkPatchOptions visits, in tor's order, each option that needs the patch. It skips
// a file that cannot be read, which stops every tor alike.
func walkPatchOptions(path string, seen map[string]bool, visit func(path string, option Option)) {
	if seen[path] {
		return
	}
	seen[path] = true
	text, _ := os.ReadFile(path)
	for _, option := range parse(string(text)) {
		if option.needsPatch() {
			visit(path, option)
		} else if option.Name == "%include" && option.isInEffect() {
			files, _ := listIncluded(option.Value)
			for _, file := range files {
				walkPatchOptions(file, seen, visit)
			}
		}
	}
}

// ExtractPatchOptions returns the lines of a torrc and its includes that need the patch.
func ExtractPatchOptions(path string) (lines string) {
	walkPatchOptions(path, map[string]bool{}, func(_ string, option Option) { lines += option.text() })
	return lines
}

// CommentOutPatchOptions comments out the lines that ExtractPatchOptions returns. It does
// so in an immutable file too, which would otherwise keep the relay on an outdated tor.
func CommentOutPatchOptions(path string) (err error) {
	var files []string
	walkPatchOptions(path, map[string]bool{}, func(file string, _ Option) { files = append(files, file) })
	for _, file := range slices.Compact(files) {
		target, linkErr := filepath.EvalSymlinks(file) // a link stays a link
		if linkErr != nil {
			return linkErr
		}
		err = errors.Join(err, whileUnlocked(target, func() error { return edit(target, commentOut) }))
	}
	return err
}

// generatedBlock is what an earlier release's set-up appended to a torrc, once it is commented out.
var generatedBlock = regexp.MustCompile("(?m)^(?:\r?\n)?# Added by `cellshift setup`.*\n" +
	string(moved) + "CellTraceMode consent\r?\n" + string(moved) + "CellTraceTokenFile .*\n" +
	"SafeLogging 1\r?\n# End of the lines that `cellshift setup` added.*\n?")

func commentOut(text string) string {
	var changed strings.Builder
	for _, option := range parse(text) {
		if option.needsPatch() {
			option.marker = moved
		}
		for _, line := range option.lines {
			changed.WriteString(string(option.marker) + line)
		}
	}
	return generatedBlock.ReplaceAllString(changed.String(), "")
}

// edit replaces a file's text atomically, since tor may read it at any moment. The file keeps its owner, mode and access list.
func edit(path string, change func(text string) string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	access := make([]byte, maxAttribute)
	size, _ := syscall.Getxattr(path, accessList, access) // most files have none
	err = output.Install(path, []byte(change(string(text))), info.Mode().Perm(), int(owner.Uid), int(owner.Gid))
	if err != nil || size <= 0 {
		return err
	}
	return os.NewSyscallError("restore the access list of "+path, syscall.Setxattr(path, accessList, access[:size], 0))
}
