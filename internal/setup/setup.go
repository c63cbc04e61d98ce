// Package setup marks the failures that waiting will not cure.
package setup

import "errors"

// An Error stays until somebody changes a setting.
type Error struct{ Problem, Fix string }

// New returns an Error.
func New(problem, fix string) error { return &Error{problem, fix} }

func (e *Error) Error() string { return e.Problem + "; " + e.Fix }

// Is reports whether err is or wraps an Error.
func Is(err error) bool {
	_, is := errors.AsType[*Error](err)
	return is
}
