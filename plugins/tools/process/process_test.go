package process

import (
	"testing"
	"time"
)

func TestOnlyAPatientWaitChangesTheStatus(t *testing.T) {
	if running(time.Second) != running(30*time.Second) || running(10*time.Minute) == running(11*time.Minute) {
		t.Errorf("%q, %q, %q", running(time.Second), running(30*time.Second), running(10*time.Minute))
	}
}
