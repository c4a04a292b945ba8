package service

import (
	"bytes"
	"fmt"
	"html"
	"strconv"
	"strings"
)

// definition is what both systems are told. The daemon stands by if a command has already started one.
type definition struct {
	Name, Executable, Log string
	Env                   []string
}

func (d definition) systemd() []byte {
	quote := func(value string) string { return strconv.Quote(strings.ReplaceAll(value, "%", "%%")) }
	var b bytes.Buffer
	fmt.Fprintf(&b, `[Unit]
Description=Belay
StartLimitIntervalSec=0

[Service]
ExecStart=%s serve --standby
Restart=always
RestartSec=1
KillMode=process
`, quote(d.Executable))
	for _, variable := range d.Env {
		fmt.Fprintf(&b, "Environment=%s\n", quote(variable))
	}
	b.WriteString("\n[Install]\nWantedBy=default.target\n")
	return b.Bytes()
}

func (d definition) launchd() []byte {
	var env strings.Builder
	for _, variable := range d.Env {
		name, value, _ := strings.Cut(variable, "=")
		fmt.Fprintf(&env, "    <key>%s</key><string>%s</string>\n", name, html.EscapeString(value))
	}
	return fmt.Appendf(nil, `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>%s</string>
  <key>ProgramArguments</key><array><string>%s</string><string>serve</string><string>--standby</string></array>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>AbandonProcessGroup</key><true/>
  <key>StandardErrorPath</key><string>%s</string>
  <key>EnvironmentVariables</key>
  <dict>
%s  </dict>
</dict>
</plist>
`, d.Name, html.EscapeString(d.Executable), html.EscapeString(d.Log), env.String())
}
