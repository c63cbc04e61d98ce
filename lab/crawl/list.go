package crawl

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/torctl"
)

const (
	// MinResultBytes parts a search engine's results from its refusals, as Oh,
	// Li and Hopper found.
	MinResultBytes = 10_000
	// Placeholder stands for the keyword in a search URL.
	Placeholder = "{}"

	maxFileName = 255
)

// A Parser turns one line of a list into a Visit.
type Parser func(line string) (Visit, error)

// errHeader is a Parser's result for a line that only names columns.
var errHeader = errors.New("the line is a header")

// ReadList reads one Visit from each line of a file that is not blank, a comment
// or a repeat.
func ReadList(path string, parse Parser) ([]Visit, error) {
	lines, err := list.Items(path)
	if err != nil {
		return nil, err
	}
	var visits []Visit
	byLabel := map[string]Visit{}
	for _, line := range lines {
		visit, err := readLine(line, parse)
		if errors.Is(err, errHeader) {
			continue
		}
		earlier, repeat := byLabel[visit.Label]
		if err == nil && repeat && earlier != visit {
			err = fmt.Errorf("the label %q already stands for %s; put another after the URL", visit.Label, earlier.URL)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: the line %.60q: %w", path, line, err)
		}
		if !repeat {
			visits = append(visits, visit)
			byLabel[visit.Label] = visit
		}
	}
	return visits, nil
}

func readLine(line string, parse Parser) (Visit, error) {
	if strings.ContainsFunc(line, unicode.IsControl) {
		return Visit{}, errors.New("it has a control character; save the list as UTF-8")
	}
	visit, err := parse(line)
	switch {
	case err != nil:
	case visit.Label == "" || len(visit.Label) > torctl.MaxMarkerLabel:
		err = fmt.Errorf("the label %.40q must be 1 to %d bytes; a URL can have a shorter one after it", visit.Label, torctl.MaxMarkerLabel)
	case len(capture.FormatDirName(visit.Label)) > maxFileName || visit.Label == LogName:
		err = fmt.Errorf("the label %.40q can't be the name of a directory", visit.Label)
	}
	return visit, err
}

var (
	// rankedLine is "RANK,DOMAIN", as in a Tranco list. A spreadsheet may change
	// the separator, add quotes and leave empty columns.
	rankedLine   = regexp.MustCompile(`^"?\d+"? ?[,; ] ?"?([^",; ]+)"?[,; ]*$`)
	rankedHeader = regexp.MustCompile(`(?i)^"?rank"? ?[,; ] ?"?domain"?[,; ]*$`)
	// asciiHost is what DNS and tor accept, which is more than IDNA does.
	asciiHost = regexp.MustCompile(`^([\w-]+\.)+[\w-]+\.?$`)
)

// URLs parses "URL", "URL LABEL" and "RANK,DOMAIN". The label is otherwise the URL without its scheme.
func URLs(line string) (Visit, error) {
	if rankedHeader.MatchString(line) {
		return Visit{}, errHeader
	}
	line = rankedLine.ReplaceAllString(line, "$1")
	address, label, _ := strings.Cut(line, " ")
	u, err := parseURL(address)
	if err != nil {
		return Visit{}, err
	}
	label, _, _ = strings.Cut(" "+label, " #")
	if strings.TrimSpace(label) == "" {
		label = u.Host + strings.TrimSuffix(u.RequestURI(), "/")
	}
	return Visit{Label: strings.TrimSpace(label), URL: u.String()}, nil
}

// Keywords returns a Parser that takes each line as a keyword, and as its own
// label. It is typed on the page at search, or else put in that URL's Placeholder.
func Keywords(search string, typed bool) (Parser, error) {
	if typed == strings.Contains(search, Placeholder) {
		return nil, option.Errorf("the search URL needs %s where the keyword goes, or {typed} and the page that has the box, but not both",
			Placeholder)
	}
	parse := func(keyword string) (Visit, error) {
		// %20 means a space in a path as well as in a query.
		u, err := parseURL(strings.ReplaceAll(search, Placeholder, strings.ReplaceAll(url.QueryEscape(keyword), "+", "%20")))
		if err != nil {
			return Visit{}, err
		}
		visit := Visit{Label: keyword, URL: u.String(), MinBytes: MinResultBytes}
		if typed {
			visit.Keys = keyword
		}
		return visit, nil
	}
	_, err := parse("keyword")
	return parse, err
}

func parseURL(address string) (*url.URL, error) {
	full := address
	if scheme, _, ok := strings.Cut(address, "://"); !ok || strings.ContainsAny(scheme, "/?") {
		full = "https://" + address
	}
	u, err := url.Parse(full)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("this is not an http or https URL")
	}
	if u.User != nil {
		return nil, errors.New("a URL can't have a user name or password, as it goes into the log")
	}
	if !isHost(u.Hostname()) {
		return nil, option.Errorf("%.80q is not a host name; give one URL a line, or {search} for a list of keywords", u.Hostname())
	}
	u.Host = strings.ToLower(u.Host)
	if u.Path == "" {
		u.Path = "/"
	}
	_, err = parsePort(u)
	return u, err
}

func isHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil || asciiHost.MatchString(host) {
		return true
	}
	_, err := idna.Lookup.ToASCII(host)
	return err == nil && strings.Contains(host, ".")
}

func parsePort(u *url.URL) (uint16, error) {
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q has no port from 1 to 65535", u)
	}
	return uint16(port), nil
}
