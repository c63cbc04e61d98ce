//go:build manual

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// With the tag "manual", this program only writes its man pages and shell
// completions under the directory that it is given. The tag keeps a Markdown
// renderer out of the real one.
func init() {
	runRoot = func(_ context.Context, root *cobra.Command) int {
		if err := writeManual(root, os.Args[1]); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", root.Name(), err)
			return 1
		}
		return 0
	}
}

func writeManual(root *cobra.Command, share string) error {
	program := root.Name()
	root.DisableAutoGenTag = true
	for name, write := range map[string]func(string) error{
		"bash-completion/completions/" + program:         func(path string) error { return root.GenBashCompletionFileV2(path, true) },
		"fish/vendor_completions.d/" + program + ".fish": func(path string) error { return root.GenFishCompletionFile(path, true) },
		"zsh/vendor-completions/_" + program:             root.GenZshCompletionFile,
	} {
		path := filepath.Join(share, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), write(path)); err != nil {
			return err
		}
	}
	escapeHelp(root)
	pages := filepath.Join(share, "man", "man1")
	header := &doc.GenManHeader{Section: "1", Source: "cellshift " + version(), Manual: "cellshift manual"}
	return errors.Join(os.MkdirAll(pages, 0o755), doc.GenManTree(root, header, pages))
}

var markdown = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "`", "\\`")

// escapeHelp keeps descriptions as they were typed, though cobra reads them as
// Markdown. Indented lines are tables and examples, which must not be refilled.
func escapeHelp(cmd *cobra.Command) {
	var text strings.Builder
	literal := false
	for line := range strings.Lines(cmd.Long + "\n\n") {
		if indented := strings.HasPrefix(line, "  "); indented != literal {
			text.WriteString("\n```\n")
			literal = indented
		}
		if !literal {
			line = markdown.Replace(line)
		}
		text.WriteString(line)
	}
	cmd.Long = strings.TrimSpace(text.String())
	for _, sub := range cmd.Commands() {
		escapeHelp(sub)
	}
}
