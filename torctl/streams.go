package torctl

import (
	"io"
	"strings"
	"time"
)

// A ClientEvent says that one of a client's own streams or circuits has changed.
type ClientEvent struct {
	Circuit      bool   // it is of a circuit, and not of a stream
	ID           string // of the stream or circuit
	Status       string // such as CONTROLLER_WAIT, DETACHED, CLOSED or CommandRefused
	CircuitID    string // of the stream's circuit; "0" if it has none
	Target       string // the stream's host:port
	User         string // the SOCKS user name, up to any quote in it
	RemoteReason string // why the exit ended it, if it did
}

// CommandRefused is the Status with which SteerStreams repeats an event if tor
// has refused the command that was sent for it.
const CommandRefused = "COMMAND_REFUSED"

// WatchStreams asks a client for the events that SteerStreams reads.
func (c *Conn) WatchStreams() error {
	_, err := c.Request("SETEVENTS STREAM CIRC")
	return err
}

// SteerStreams calls steer for each event, and sends the command that it returns,
// if any. That command must have a one-line reply. An event is repeated at most
// once as CommandRefused. SteerStreams returns when the connection ends.
func (c *Conn) SteerStreams(steer func(ClientEvent) (command string)) error {
	_ = c.wire.SetDeadline(time.Time{}) // a client may be idle for any time

	var pending []ClientEvent // those whose commands have no reply yet, oldest first
	for {
		c.wire.budget = maxReply
		line, err := c.lines.ReadString('\n')
		if err != nil {
			return err
		}
		event, ok := parseClientEvent(line)
		if !strings.HasPrefix(line, "650") && len(pending) > 0 {
			event, pending = pending[0], pending[1:]
			ok = !strings.HasPrefix(line, "250") && event.Status != CommandRefused
			event.Status = CommandRefused
		}
		if !ok {
			continue
		}
		command := steer(event)
		if command == "" {
			continue
		}
		if _, err := io.WriteString(c.wire, command+"\r\n"); err != nil {
			return err
		}
		pending = append(pending, event)
	}
}

func parseClientEvent(line string) (event ClientEvent, ok bool) {
	// Credentials are any text, so no key is looked for among them.
	line, credentials, _ := strings.Cut(line, ` SOCKS_USERNAME="`)
	fields := strings.Fields(line)
	if len(fields) < 4 || fields[1] != "STREAM" && fields[1] != "CIRC" {
		return event, false
	}
	event = ClientEvent{Circuit: fields[1] == "CIRC", ID: fields[2], Status: fields[3]}
	event.User, _, _ = strings.Cut(credentials, `"`)
	if !event.Circuit && len(fields) > 5 {
		event.CircuitID, event.Target = fields[4], fields[5]
	}
	for _, field := range fields[4:] {
		if reason, ok := strings.CutPrefix(field, "REMOTE_REASON="); ok {
			event.RemoteReason = reason
		}
	}
	return event, true
}
