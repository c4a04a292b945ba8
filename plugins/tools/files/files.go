// Package files gives the model read, write and edit. They run on the host, on
// exactly the path that the policy judged.
//
// A file is changed only if the log shows that the model has read it as it now
// is. So a diff or an error never holds content that the job was not let read.
package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/belay-harness/belay/kernel"
	"github.com/belay-harness/belay/plugins/tools"
	"github.com/belay-harness/belay/plugins/tools/files/paths"
)

// maxFile is the size of the largest file that write and edit take or make.
const maxFile = 8 << 20

var errTooLarge = fmt.Errorf("it is over %d MiB, which is the most that write and edit handle; use bash", maxFile>>20)

// Plugin adds read, write and edit.
var Plugin = kernel.Define("tool-files", kernel.NoConfig{}, func(c *kernel.Context, _ kernel.NoConfig) error {
	return errors.Join(
		tools.Add(c, readTool),
		tools.Add(c, changeTool[writeArguments]("write", "Create a file, and its directories, or replace one that you have read. To change part of a file, use edit.")),
		tools.Add(c, changeTool[editArguments]("edit", "Replace text in a file that you have read. Line endings and encoding are kept.")),
	)
})

func plan(call *tools.Call, effect tools.Effect, name string) (tools.Action, error) {
	if strings.TrimSpace(name) == "" {
		return tools.Action{}, errors.New("file_path is empty")
	}
	path, err := paths.Resolve(call.Job.Settings, name)
	return tools.Action{Effect: effect, Path: path}, err
}

// failed names what could not be done, unless the error is not for the model.
func failed(ctx context.Context, call *tools.Call, path string, err error) error {
	if err == nil || tools.Interrupts(err) || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("cannot %s %s: %w", call.Name, paths.Show(call.Job.Settings, path), err)
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%x", sum[:16])
}
