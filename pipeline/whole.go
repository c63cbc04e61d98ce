package pipeline

import "github.com/cellshift/cellshift/trace"

// ReadAll returns every trace of the input that name stands for. It suits a set that fits in memory.
func ReadAll(name string, opt ReadOptions) ([]trace.Trace, error) {
	in, err := Open(name, opt)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return trace.ReadAll(in)
}

// WriteAll makes the output that name stands for, with these traces in it.
func WriteAll(name string, traces []trace.Trace, opt WriteOptions) error {
	out, err := Create(name, opt)
	if err != nil {
		return err
	}
	defer out.Abort()
	if err := trace.Write(out, traces); err != nil {
		return err
	}
	return out.Close()
}
