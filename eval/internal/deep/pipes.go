package deep

import (
	"os"
	"os/exec"
	"time"
)

// pipes are this process's ends of a program's standard streams. Unlike those of package
// exec, they can be read after Wait, and Wait doesn't wait for them: a child
// that the program left behind would hold them open.
type pipes struct{ stdin, stdout, stderr *os.File }

// start starts cmd with a pipe on each of its streams.
func start(cmd *exec.Cmd) (parentPipes *pipes, err error) {
	parentPipes = new(pipes)
	var childPipes pipes
	defer childPipes.close()

	childPipes.stdin, parentPipes.stdin, err = os.Pipe()
	if err == nil {
		parentPipes.stdout, childPipes.stdout, err = os.Pipe()
	}
	if err == nil {
		parentPipes.stderr, childPipes.stderr, err = os.Pipe()
	}
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = childPipes.stdin, childPipes.stdout, childPipes.stderr
		err = cmd.Start()
	}
	if err != nil {
		parentPipes.close()
		return nil, err
	}
	return parentPipes, nil
}

// drain bounds the wait for the streams' ends, which a child that left the program's group can put off for ever.
func (p *pipes) drain() {
	deadline := time.Now().Add(5 * time.Second)
	for _, file := range []*os.File{p.stdin, p.stdout, p.stderr} {
		_ = file.SetDeadline(deadline) // a pipe always takes one
	}
}

func (p *pipes) close() {
	for _, file := range []*os.File{p.stdin, p.stdout, p.stderr} {
		_ = file.Close() // nothing is buffered, and a nil file is harmless
	}
}
