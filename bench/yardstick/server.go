//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

type object = map[string]any

func encode(v any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v)
	return strings.TrimSpace(b.String())
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, encode(v))
}

func (m *model) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", m.endpoint(writeChat))
	mux.Handle("POST /v1/responses", m.endpoint(writeResponses))
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, object{"object": "list", "data": []object{{"id": "yardstick", "object": "model"}}})
	})
	return mux
}

func (m *model) endpoint(write func(http.ResponseWriter, *request, reply)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client has gone
		}
		arrived := time.Now()
		if m.dump != "" {
			name := filepath.Join(m.dump, fmt.Sprint(arrived.UnixNano(), ".json"))
			if err := os.WriteFile(name, body, 0o644); err != nil {
				log.Print(err)
			}
		}
		req, err := parseRequest(body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		shell := req.shell()
		if shell == nil { // a title or a summary: not counted
			write(w, req, reply{deltas: []string{"Scripted steps"}})
			return
		}
		t := m.talk(req.job())
		t.Lock()
		defer t.Unlock()
		next := m.next(t, req, shell, arrived)
		t.busy += time.Since(arrived)
		time.Sleep(m.think)
		write(w, req, next)
		t.replied = time.Now()
	}
}
