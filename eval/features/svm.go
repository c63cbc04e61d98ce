package features

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/sheet"
	"github.com/cellshift/cellshift/internal/text"
)

// maxLine bounds a line of text: room for MaxCols numbers of any usual spelling.
const maxLine = 64 * MaxCols

// An svmEncoder writes libsvm text, which has only numbers for classes. The rest of
// an Instance goes in a comment, which libsvm skips as long as it has no colon.
//
// The numbers are known only once every label is. Until then the lines wait in a
// draft, each with its label in the number's place.
type svmEncoder struct {
	to    io.Writer
	draft *os.File
	named string // ends each comment
}

// newSVMEncoder keeps its draft, which the caller must close, in the directory dir.
func newSVMEncoder(to io.Writer, dir string, columns []string) (*svmEncoder, error) {
	draft, err := spill.CreateUnlinked(dir)
	if err != nil {
		return nil, err
	}
	e := &svmEncoder{to: to, draft: draft}
	if set, err := ParseSet(formatSetName(columns)); err == nil && set.Fits(&Table{Cols: len(columns), Names: columns}) {
		e.named = "&set=" + url.QueryEscape(set.Name)
	}
	return e, nil
}

func (e *svmEncoder) encode(rows *Table) func() error {
	text := make([]byte, 0, 4*len(rows.Values))
	for i, in := range rows.Instances {
		label := url.QueryEscape(in.Label)
		text = append(text, label...)
		for j, x := range rows.Row(i) {
			if x != 0 || j == rows.Cols-1 { // the last tells the width
				text = appendValue(append(strconv.AppendInt(append(text, ' '), int64(j+1), 10), ':'), x)
			}
		}
		text = fmt.Appendf(text, " # label=%s&id=%s", label, url.QueryEscape(in.ID))
		if group := in.storedGroup(); group != in.ID {
			text = fmt.Appendf(text, "&group=%s", url.QueryEscape(group))
		}
		if in.Day != 0 {
			text = fmt.Appendf(text, "&day=%d", in.Day)
		}
		text = append(append(text, e.named...), '\n')
	}
	return func() error {
		_, err := e.draft.Write(text)
		return err
	}
}

func (e *svmEncoder) finish(ctx context.Context, classes Classes) error {
	escaped := Classes{}
	for label, number := range classes {
		escaped[url.QueryEscape(label)] = number
	}
	if _, err := e.draft.Seek(0, io.SeekStart); err != nil {
		return err
	}
	lines, out := bufio.NewScanner(e.draft), bufio.NewWriterSize(e.to, 1<<18)
	lines.Buffer(make([]byte, 1<<18), maxLine)
	for ctx.Err() == nil && lines.Scan() {
		line := lines.Bytes()
		label, _, _ := bytes.Cut(line, []byte(" "))
		// The buffer keeps its first error for Flush.
		_, _ = out.Write(strconv.AppendInt(out.AvailableBuffer(), escaped.of(string(label)), 10))
		_, _ = out.Write(line[len(label):])
		_ = out.WriteByte('\n')
	}
	return errors.Join(context.Cause(ctx), lines.Err(), out.Flush())
}

// An svmLine is a line of libsvm text, before and after it is parsed.
type svmLine struct {
	text   string
	number int
	Instance
	class   string  // as classLabel formats it
	entries []entry // by rising index
	set     string  // as an svmEncoder names it
}

type entry struct {
	index int32 // as the file counts
	value float32
}

// A sparseTable holds libsvm text as it is given, until its width is known.
type sparseTable struct {
	instances   []Instance
	classes     []string
	rows        [][]entry
	first, last int // the range of the indexes; other programs count from 0
	given       int // entries
	set         string
}

// readSVM reads libsvm text. A row's class number is its label, with -1 for
// background, unless the comment that an svmEncoder adds says otherwise.
func readSVM(ctx context.Context, r io.Reader) (*Table, error) {
	sparse := sparseTable{first: 1}
	var pending []svmLine
	lines := bufio.NewScanner(text.EndingLines(r))
	lines.Buffer(make([]byte, 1<<16), maxLine)
	for n, size := 1, 0; lines.Scan(); n++ {
		if text := strings.TrimSpace(lines.Text()); text != "" && text[0] != '#' {
			pending, size = append(pending, svmLine{text: text, number: n}), size+len(text)
		}
		if size > 8<<20 {
			if err := sparse.parse(ctx, pending); err != nil {
				return nil, err
			}
			pending, size = pending[:0], 0
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("a line is longer than the limit of %d bytes", maxLine)
	}
	if err := errors.Join(sparse.parse(ctx, pending), lines.Err()); err != nil {
		return nil, err
	}
	return sparse.dense()
}

// parse adds lines, on all cores.
func (s *sparseTable) parse(ctx context.Context, lines []svmLine) error {
	const lineCost = 1024 // in values, which sets the lines of a chunk
	return inChunks(ctx, len(lines), lineCost, func(from, to int) ([]svmLine, error) {
		for i := from; i < to; i++ {
			if err := lines[i].parse(); err != nil {
				return nil, fmt.Errorf("line %d: %w", lines[i].number, err)
			}
		}
		return lines[from:to], nil
	}, s.add)
}

func (s *sparseTable) add(lines []svmLine) error {
	for _, line := range lines {
		s.set = cmp.Or(s.set, line.set)
		if line.set != "" && line.set != s.set {
			return fmt.Errorf("line %d has the set %.40q, and earlier lines have %.40q", line.number, line.set, s.set)
		}
		s.instances, s.classes, s.rows = append(s.instances, line.Instance), append(s.classes, line.class), append(s.rows, line.entries)
		if n := len(line.entries); n > 0 {
			s.first, s.last = min(s.first, int(line.entries[0].index)), max(s.last, int(line.entries[n-1].index))
			s.given += n
		}
	}
	if len(s.rows)*s.width() > MaxValues {
		return errTooLarge
	}
	return nil
}

func (s *sparseTable) width() int { return s.last - s.first + 1 }

func (s *sparseTable) dense() (*Table, error) {
	t := &Table{Instances: s.instances, Cols: s.width(), Classes: storedClasses(s.instances, s.classes)}
	// A set of our own is as large here as it was when it was computed.
	if set, err := ParseSet(s.set); err == nil && set.Fits(t) {
		t.Names = set.Columns()
	} else if err := checkPadding(t.Len(), t.Cols, s.given); err != nil {
		return nil, err
	}
	t.Values = make([]float32, t.Len()*t.Cols)
	for i, entries := range s.rows {
		row := t.Row(i)
		for _, e := range entries {
			row[int(e.index)-s.first] = e.value
		}
	}
	return t, nil
}

func (l *svmLine) parse() error {
	text, comment, _ := strings.Cut(l.text, "#")
	last := -1
	for field := range strings.FieldsSeq(text) {
		if l.entries == nil {
			var isNumber bool
			if l.class, isNumber = classLabel(field); !isNumber {
				return fmt.Errorf("expected a class number, but found %.40q", field)
			}
			l.Label, l.entries = l.class, make([]entry, 0, strings.Count(text, ":"))
			continue
		}
		key, value, _ := strings.Cut(field, ":")
		index, ok := smallInt(key)
		switch {
		case (!ok || index > MaxCols) && key != "" && strings.Trim(key, "0123456789") == "":
			return fmt.Errorf("index %.40s is past the limit of %d features", key, MaxCols)
		case !ok || index <= last:
			return fmt.Errorf("expected INDEX:VALUE with rising indexes, but found %.40q", field)
		}
		x, err := parseValue(value)
		if err != nil {
			return err
		}
		l.entries, last = append(l.entries, entry{int32(index), x}), index
	}
	// The comments of other programs mean nothing here. The copy frees the line.
	fields, err := url.ParseQuery(strings.Clone(strings.TrimSpace(comment)))
	if err == nil && fields.Has("id") && fields.Has("label") {
		l.ID, l.Label, l.Group = fields.Get("id"), fields.Get("label"), fields.Get("id")
		l.set = fields.Get("set")
		if fields.Has("group") {
			l.Group = fields.Get("group")
		}
		l.Day, err = sheet.Day(fields.Get("day"))
		return err
	}
	return nil
}
