package capture

import "testing"

// EncodePage returns a capture of the records in pageSizes.
func EncodePage(tb testing.TB) []byte {
	return ethernet.encode(tb, newSimulator(client, guard).sendPage().packets)
}
