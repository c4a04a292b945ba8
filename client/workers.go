package client

import (
	"context"
	"time"
)

// Worker is a worker of a cluster, as it last reported.
type Worker struct {
	Name    string    `json:"name"`
	Home    string    `json:"home"`  // its home's id
	State   string    `json:"state"` // ready, draining, stopped, cut off (from Temporal) or away
	Jobs    int       `json:"jobs"`  // that take up its room
	Limit   int       `json:"limit"`
	Version string    `json:"version"`
	Seen    time.Time `json:"seen"`
}

// Workers lists a cluster's workers.
func (c *Client) Workers(ctx context.Context) ([]Worker, error) {
	return Call[[]Worker](ctx, c, "/workers", &struct{}{})
}
