package session

import "testing"

func TestASaveDoesNotVouchForACallThatBeganDuringIt(t *testing.T) {
	s := &State{Saves: Saves{Calls: []ToolCall{{Key: "1.1.1"}}}}
	saved := &Saved{Tree: "tree", Through: s.Savable()}
	s.Saves.Calls = append(s.Saves.Calls, ToolCall{Key: "1.1.2"})
	if err := saved.apply(s, Event{}); err != nil || len(s.Saves.Calls) != 1 || s.Saves.Calls[0].Key != "1.1.2" {
		t.Errorf("the unsaved calls are %v: %v", s.Saves.Calls, err)
	}
}
