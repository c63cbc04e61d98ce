package stream

// For the tests of the subscribers, which are outside the package.
var (
	Must       = must
	PublishAll = publish
)
