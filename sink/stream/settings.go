package stream

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/setup"
)

// MaxReplicas is the most copies of a stream that a cluster keeps.
const MaxReplicas = 5

// minMaxAge is the shortest max_age that counts as a choice of how long to keep
// traces. A shorter one loses them to a subscriber's ordinary downtime.
const minMaxAge = 24 * time.Hour

// Capacity is what a stream is given if it has to be created.
type Capacity struct {
	Replicas int
	MaxBytes int64 // 0 for no limit
}

// An unsafeConfigError refuses a stream's settings. If they were changed while traces
// were being published, some may be gone already.
type unsafeConfigError struct{ error }

func (e unsafeConfigError) Unwrap() error { return e.error }

// IsUnsafeConfig reports whether err refuses a stream whose settings could discard acknowledged messages.
func IsUnsafeConfig(err error) bool {
	_, is := errors.AsType[unsafeConfigError](err)
	return is
}

// newStreamConfig is the stream that is created where there is none: it is on disk,
// and at a limit refuses the new rather than dropping the old.
func newStreamConfig(name string, capacity Capacity) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: name, Description: "cellshift traces", Subjects: []string{"cellshift." + name},
		Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, Replicas: capacity.Replicas, MaxBytes: capacity.MaxBytes,
	}
}

// checkConfig refuses a stream that would acknowledge a trace and then drop
// it unseen, or that can't be published to.
func checkConfig(c *jetstream.StreamConfig) error {
	problem, fix := findUnsafeSetting(c)
	if problem == "" {
		return nil
	}
	return unsafeConfigError{setup.New("the stream "+c.Name+" "+problem, fix+", or name a new stream for cellshift to create")}
}

func findUnsafeSetting(c *jetstream.StreamConfig) (problem, fix string) {
	switch {
	case c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0):
		return "would drop old traces silently at its limit", "set its discard policy to new"
	case c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject:
		return "would drop old traces silently at its limit per subject", "set its max_msgs_per_subject to -1"
	case c.MaxAge > 0 && c.MaxAge < minMaxAge:
		return fmt.Sprint("would drop traces silently after ", c.MaxAge), "set its max_age to 0, or to 24h or more"
	case c.Retention == jetstream.InterestPolicy:
		return "would drop traces silently while it has no consumer", "use one with limits retention"
	case c.Storage == jetstream.MemoryStorage:
		return "would drop its traces silently when the server restarts", "use one with file storage"
	case c.PersistMode == jetstream.AsyncPersistMode:
		return "would drop traces silently when the server is killed", "use one with the default persist_mode"
	case c.NoAck:
		return "acknowledges nothing", "turn its no_ack off"
	case c.Sealed || len(c.Subjects) == 0:
		return "takes no messages", "use one that has a subject and is not sealed"
	}
	return "", ""
}

// getSubject returns a subject that the stream takes. No part comes from a trace.
func getSubject(c *jetstream.StreamConfig) string {
	tokens := strings.Split(c.Subjects[0], ".")
	for i, token := range tokens {
		if token == "*" || token == ">" {
			tokens[i] = "traces"
		}
	}
	return strings.Join(tokens, ".")
}

func (c *conn) getOrCreateStream(name string, capacity Capacity) (jetstream.Stream, error) {
	s, err := c.getStream(name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return s, err
	}
	s, err = c.js.CreateStream(c.ctx, newStreamConfig(name, capacity))
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return c.getStream(name) // another relay has just created it, with other settings
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.Code != 503 {
		return nil, newCreateError(name, refusal.ErrorCode, refusal.Description)
	}
	return s, err
}

// Why a server may refuse to create a stream.
const (
	codeAccountFull      jetstream.ErrorCode = 10002
	codeNoPeers          jetstream.ErrorCode = 10005
	codeServerFull       jetstream.ErrorCode = 10023
	codeTooManyStreams   jetstream.ErrorCode = 10027
	codeNoStorage        jetstream.ErrorCode = 10047
	codeSubjectTaken     jetstream.ErrorCode = 10065
	codeNoCluster        jetstream.ErrorCode = 10074
	codeStoreFailed      jetstream.ErrorCode = 10077
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeMaxBytesTooLarge jetstream.ErrorCode = 10122
)

// newSizeError advises on a stream's size, which a config and a command set in different ways.
func newSizeError(problem, fix string) error {
	return option.Errorf("%w, or a command's {nats-max-bytes}", setup.New(problem, fix+" with max_bytes under [nats] in a config"))
}

func newCreateError(name string, code jetstream.ErrorCode, reason string) error {
	problem := "cannot create the stream " + name + ": " + reason
	fix := "have the server's operator create it, with file storage and discard: new"
	switch code {
	case codeMaxBytesRequired:
		return newSizeError(problem, "give it a size")
	case codeMaxBytesTooLarge, codeNoStorage, codeAccountFull, codeServerFull:
		return newSizeError(problem, "free some of the server's storage, or ask for less")
	case codeTooManyStreams:
		fix = "raise the account's max_streams, or name a stream that exists"
	case codeSubjectTaken:
		fix = "name the stream that takes cellshift." + name + ", or narrow its subjects"
	case codeNoCluster:
		fix = "ask for 1 replica"
	case codeNoPeers:
		if !strings.Contains(reason, "storage") { // the missing servers may be starting
			return fmt.Errorf("%w: %s; start all of the cluster's servers, or ask for fewer replicas", ErrUnavailable, problem)
		}
		fix = "ask for fewer replicas, or for less storage"
	}
	return setup.New(problem, fix)
}

func newStreamFullError(reason string) error {
	const fix = "raise its limits or the server's, free the server's disk, or set a max_age"
	return setup.New("the stream has no room: "+reason, fix)
}
