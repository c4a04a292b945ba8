package search

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const (
	maxPattern = 10_000
	maxShown   = 400     // bytes of a matching line
	blockSize  = 1 << 20 // a longer line is searched in pieces of this size
)

// pattern is a regular expression, with what lets most text be passed over without running it.
type pattern struct {
	*regexp.Regexp
	clues [][]byte // every match holds one of these; nil if nothing is certain
	fold  bool     // the clues are in lower case, and for text that is
	span  *span    // in place of clues, if it is rarer
}

func compile(expr string) (*pattern, error) {
	if len(expr) > maxPattern {
		return nil, fmt.Errorf("the pattern is over %d bytes", maxPattern)
	}
	re, err := regexp.Compile(expr)
	if err != nil {
		return nil, fmt.Errorf(`%w; the syntax is RE2, in which \ makes a character literal`, err)
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &pattern{Regexp: re}
	if p.clues = p.required(tree); p.fold {
		for i, clue := range p.clues {
			p.clues[i] = lower(nil, clue)
		}
	}
	const bitsInALetter = 6.6
	if span := rarest(tree); span.rarity() > bitsInALetter*float64(shortest(p.clues)) && shortest(p.clues) < 3 { // a longer clue is quicker to find
		p.clues, p.span = nil, span
	}
	return p, nil
}

// required lists strings of which every match of re holds at least one.
func (p *pattern) required(re *syntax.Regexp) (clues [][]byte) {
	switch re.Op {
	case syntax.OpLiteral:
		fold := re.Flags&syntax.FoldCase != 0
		p.fold = p.fold || fold
		// Bytes cannot stand for a letter that has cases beyond ASCII (k and s have), nor for invalid UTF-8.
		for run := range strings.FieldsFuncSeq(string(re.Rune), func(r rune) bool {
			return r == unicode.ReplacementChar || fold && (r > unicode.MaxASCII || strings.ContainsRune("kKsS", r))
		}) {
			if len(run) > shortest(clues) {
				clues = [][]byte{[]byte(run)}
			}
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat, syntax.OpConcat:
		for _, sub := range re.Sub {
			if own := p.required(sub); shortest(own) > shortest(clues) && (re.Op != syntax.OpRepeat || re.Min > 0) {
				clues = own
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			own := p.required(sub)
			if own == nil {
				return nil
			}
			clues = append(clues, own...)
		}
	default:
	}
	return clues
}

func shortest(clues [][]byte) int {
	if clues == nil {
		return 0
	}
	return len(slices.MinFunc(clues, func(a, b []byte) int { return len(a) - len(b) }))
}

// lower is text with its ASCII letters in lower case, so that offsets stay the same.
func lower(buf, text []byte) []byte {
	buf = append(buf[:0], text...)
	for i, b := range buf {
		buf[i] = lowerCase[b]
	}
	return buf
}

var lowerCase = func() (table [256]byte) {
	for b := range table {
		if table[b] = byte(b); 'A' <= b && b <= 'Z' {
			table[b] += 'a' - 'A'
		}
	}
	return table
}()

// scanner searches one file after another, in the same memory.
type scanner struct {
	*pattern
	block, folded []byte
	next          []int // for each clue, where it next occurs in the block
}

func newScanner(p *pattern) *scanner {
	return &scanner{pattern: p, block: make([]byte, blockSize), next: make([]int, len(p.clues))}
}

// file returns matching lines as "number:text": none if the file is binary, and no more than can be shown.
func (s *scanner) file(ctx context.Context, file io.Reader) (found []string, err error) {
	const sniff = 8000 // bytes in which a NUL makes a file binary, as for git
	kept, err := io.ReadFull(file, s.block[:sniff])
	if bytes.IndexByte(s.block[:kept], 0) >= 0 {
		return nil, nil
	}
	if rest, marked := bytes.CutPrefix(s.block[:kept], []byte("\uFEFF")); marked {
		kept = copy(s.block, rest)
	}
	for line := 1; len(found) <= maxResults && ctx.Err() == nil; {
		if err == nil {
			var n int
			n, err = io.ReadFull(file, s.block[kept:])
			kept += n
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return s.lines(found, s.block[:kept], line), nil
		} else if err != nil {
			return found, err
		}
		whole := bytes.LastIndexByte(s.block, '\n') + 1
		if whole == 0 {
			whole = kept
		}
		found = s.lines(found, s.block[:whole], line)
		line += bytes.Count(s.block[:whole], []byte("\n"))
		kept = copy(s.block, s.block[whole:])
	}
	return found, nil
}

// lines appends the matches in text, whose first line has the given number.
func (s *scanner) lines(found []string, text []byte, number int) []string {
	haystack := text
	if s.fold && s.clues != nil {
		s.folded = lower(s.folded, text)
		haystack = s.folded
	}
	for i := range s.next {
		s.next[i] = -1
	}
	for at, counted := 0, 0; len(found) <= maxResults; {
		clue := s.candidate(haystack, at)
		if clue >= len(text) {
			break
		}
		start := at + bytes.LastIndexByte(text[at:clue], '\n') + 1
		line, _, _ := bytes.Cut(text[start:], []byte("\n"))
		at = start + len(line) + 1
		if line = bytes.TrimSuffix(line, []byte("\r")); s.Match(line) {
			number, counted = number+bytes.Count(text[counted:start], []byte("\n")), start
			found = append(found, fmt.Sprintf("%d:%s", number, s.excerpt(line)))
		}
	}
	return found
}

// candidate returns the first offset from at on that is worth a look, or one past the text.
func (s *scanner) candidate(text []byte, at int) int {
	if s.span != nil {
		return s.span.index(text, at)
	}
	if s.clues == nil || at >= len(text) {
		return at
	}
	for i, clue := range s.clues {
		if s.next[i] < at {
			s.next[i] = len(text)
			if n := bytes.Index(text[at:], clue); n >= 0 {
				s.next[i] = at + n
			}
		}
	}
	return slices.Min(s.next)
}

// excerpt shows a long line around its first match.
func (s *scanner) excerpt(line []byte) string {
	if len(line) <= maxShown {
		return string(line)
	}
	start := max(s.FindIndex(line)[0]-maxShown/4, 0)
	shown := bytes.ToValidUTF8(line[start:min(start+maxShown, len(line))], nil)
	return string(shown) + " [cut from a longer line]"
}
