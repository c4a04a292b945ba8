package view

import (
	"fmt"

	"github.com/belay-harness/belay/session"
)

// Rewound says what a rewind did.
func Rewound(d session.Rewound) string {
	before := "its last rewind"
	if d.Turn > 0 {
		before = fmt.Sprint("turn ", d.Turn)
	}
	return fmt.Sprintf("rewound to before %s, which changed %s", before, Plural(d.Changed, "file"))
}

// Plural counts things whose plural ends in s.
func Plural(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
