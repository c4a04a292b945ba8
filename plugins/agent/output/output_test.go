package output

import (
	"fmt"
	"strings"
	"testing"
)

func TestASchemaMayRecurOnlyWithinAValue(t *testing.T) {
	for schema, want := range map[string]string{
		`{"properties": {"kids": {"items": {"$ref": "#"}}}}`:                                                           "<nil>",
		`{"$id": "urn:x:y", "$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {"$ref": "#n"}, "d": {"$anchor": "n"}}}`:    "<nil>",
		`{"anyOf": [{"type": "null"}, {"$ref": "#"}]}`:                                                                 "refers to itself",
		`{"items": {"$ref": "#/$defs/a"}, "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"not": {"$ref": "#/$defs/a"}}}}`: "refers to itself",
		`{"$dynamicAnchor": "a", "$dynamicRef": "#a"}`:                                                                 "$dynamicRef",
		`{"$defs": {"a": {"anyOf": [{"type": "int"}]}}}`:                                                               `no type "int"`,
	} {
		if got := fmt.Sprint(Check([]byte(schema))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s; want %s", schema, got, want)
		}
	}
}
