package client

import (
	"errors"
	"fmt"
)

// Code says what kind of error the daemon returned.
type Code string

// The codes.
const (
	Invalid      Code = "invalid"      // something that was given is wrong
	NotFound     Code = "not-found"    // there is no such job
	Conflict     Code = "conflict"     // the job is not in a state for it
	Unauthorised Code = "unauthorised" // the token is missing, wrong, expired or revoked
	Forbidden    Code = "forbidden"    // the token may not do it, or the Host or Origin is not the server's
	Failed       Code = "failed"       // it could not be done
)

// Error is an error from the daemon.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an [Error].
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the [Error] that err is or wraps, or "" if there is none.
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}
