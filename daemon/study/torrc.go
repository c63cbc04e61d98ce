package study

import torrcfile "github.com/cellshift/cellshift/internal/torrc"

// A torrc holds each option's last value, by its name in lower case.
type torrc map[string]string

// read adds the lines of a file, and of all that it includes. Those that upkeep
// has commented out count too: a study's key must be found while recording is off.
func (t torrc) read(path string) error {
	options, err := torrcfile.Read(path)
	for _, option := range options {
		if option.Clear {
			delete(t, option.Name)
		} else {
			t[option.Name] = option.Value
		}
	}
	return err
}
