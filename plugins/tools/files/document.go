package files

import (
	"bytes"
	"fmt"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

const bom = "\uFEFF"

// document is a file as the model sees it: UTF-8, with LF endings and no byte
// order mark. A byte that is not UTF-8 is taken for Latin-1.
type document struct {
	raw    []byte
	text   string
	shifts []shift
	latin1 bool
}

// shift says that from an offset in the text on, the raw bytes are further along by so much.
type shift struct{ from, by int32 }

func decode(raw []byte) document {
	d := document{raw: raw}
	if utf8.Valid(raw) && !bytes.Contains(raw, []byte("\r")) && !bytes.HasPrefix(raw, []byte(bom)) {
		d.text = string(raw)
		return d
	}
	var text strings.Builder
	text.Grow(len(raw))
	sawUTF8 := false
	for i := 0; i < len(raw); {
		r, size := utf8.DecodeRune(raw[i:])
		sawUTF8 = sawUTF8 || size > 1
		before := i - text.Len()
		switch {
		case i == 0 && r == '\uFEFF':
		case r == '\r' && i+1 < len(raw) && raw[i+1] == '\n':
			size = 2
			text.WriteByte('\n')
		case r == utf8.RuneError && size == 1:
			d.latin1 = true
			text.WriteRune(rune(raw[i]))
		default:
			text.WriteRune(r)
		}
		if i += size; i-text.Len() != before {
			d.shifts = append(d.shifts, shift{int32(text.Len()), int32(i - text.Len())})
		}
	}
	d.text, d.latin1 = text.String(), d.latin1 && !sawUTF8
	return d
}

// offset turns an offset in the text into one in the raw bytes.
func (d document) offset(at int) int {
	if n := sort.Search(len(d.shifts), func(i int) bool { return int(d.shifts[i].from) > at }); n > 0 {
		return at + int(d.shifts[n-1].by)
	}
	return at
}

// apply makes edits to the text, which are in order, and returns the raw bytes
// with only those places changed. A new line ends as the line that it is put in does.
func (d document) apply(edits []udiff.Edit) ([]byte, error) {
	var out []byte
	done, lineEnd, crlf := 0, -1, false
	for _, edit := range edits {
		start := d.offset(edit.Start)
		if start > lineEnd {
			lineEnd, crlf = d.ending(start)
		}
		out, done = append(out, d.raw[done:start]...), d.offset(edit.End)
		for _, r := range edit.New {
			switch {
			case r == '\n' && crlf:
				out = append(out, '\r', '\n')
			case !d.latin1:
				out = utf8.AppendRune(out, r)
			case r > 0xFF:
				return nil, fmt.Errorf("it is encoded as Latin-1, which has no %q", r)
			default:
				out = append(out, byte(r))
			}
		}
		if len(out) > maxFile {
			break
		}
	}
	if out = append(out, d.raw[done:]...); len(out) > maxFile {
		return nil, errTooLarge
	}
	return out, nil
}

// ending finds the end of the line at a raw offset. A last line that has no ending takes after the one before.
func (d document) ending(at int) (end int, crlf bool) {
	var newline int
	if n := bytes.IndexByte(d.raw[at:], '\n'); n >= 0 {
		end, newline = at+n, at+n
	} else {
		end, newline = len(d.raw), bytes.LastIndexByte(d.raw, '\n')
	}
	return end, newline > 0 && d.raw[newline-1] == '\r'
}
