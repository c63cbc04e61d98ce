package pipeline

import (
	"io"

	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/trace"
)

var captureFormat = &format{
	name: "pcap", extensions: capture.Extensions, sniff: capture.Sniff, normalizes: true,
	open: func(f *file) (trace.Reader, error) { return capture.NewReader(f, f.name, f.opt.Capture, f.opt.Notes) },
	openDirectory: func(in *Input, d *Detection) (trace.Reader, error) {
		open := func(path string) (io.ReadCloser, error) { return openDecompressedFile(path) }
		captures, err := capture.OpenDirectory(d.dir, d.Files, open, in.opt.Capture, in.opt.Notes, &in.read)
		if err != nil {
			return nil, err
		}
		in.size = int64(captures.Len())
		return captures, nil
	},
}
