package daemon

import (
	"log/slog"
	"sync"
	"time"
)

// repeatInterval is how long a lasting failure stays out of the log.
const repeatInterval = 5 * time.Minute

// A logger keeps a lasting failure from flooding the log. Nothing that tor says of
// a circuit is ever passed to it.
type logger struct {
	*slog.Logger
	mu       sync.Mutex
	loggedAt map[string]time.Time
}

func newLogger(log *slog.Logger) *logger {
	return &logger{Logger: log, loggedAt: map[string]time.Time{}}
}

// isDue reports whether message has been out of the log for long enough.
func (l *logger) isDue(message string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last, ok := l.loggedAt[message]; ok && time.Since(last) < repeatInterval {
		return false
	}
	l.loggedAt[message] = time.Now()
	return true
}

func (l *logger) logErrorThrottled(message string, err error) {
	if l.isDue(message) {
		l.Error(message, "cause", err)
	}
}

func (l *logger) logWaiting(control string, err error) {
	const message = "waiting for tor; if it is running, compare tor.control with ControlSocket or ControlPort in its torrc"
	if l.isDue(message) {
		l.Warn(message, "control", control, "cause", err)
	}
}

// logAttached also lets the next failure into the log at once.
func (l *logger) logAttached(control, mode string) {
	l.mu.Lock()
	clear(l.loggedAt)
	l.mu.Unlock()
	l.Info("attached to tor", "control", control, "mode", mode)
}
