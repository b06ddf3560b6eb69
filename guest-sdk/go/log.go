package wasmill

import (
	"context"
	"log/slog"
	"strings"
)

// logHandler sends what slog and log are given to the job's log: the message, and then the attributes.
type logHandler struct {
	// Formats the attributes alone, into `line`.
	attributes slog.Handler
	line       *lastWrite
	write      func(level uint32, message string)
}

// What the text handler writes for a record that has nothing but attributes, before those.
const bareStart = `level=INFO msg=""`

func newLogHandler(write func(level uint32, message string)) slog.Handler {
	line := new(lastWrite)
	return logHandler{slog.NewTextHandler(line, nil), line, write}
}

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	var bare slog.Record
	record.Attrs(func(attribute slog.Attr) bool {
		bare.AddAttrs(attribute)
		return true
	})
	if err := h.attributes.Handle(ctx, bare); err != nil {
		return err
	}
	attributes := strings.TrimPrefix(strings.TrimSuffix(string(*h.line), "\n"), bareStart)
	// The host's four levels are slog's, which lie four apart.
	level := min(max(record.Level, slog.LevelDebug), slog.LevelError)
	h.write(uint32(level-slog.LevelDebug)/4, record.Message+attributes)
	return nil
}

func (h logHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	h.attributes = h.attributes.WithAttrs(attributes)
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.attributes = h.attributes.WithGroup(name)
	return h
}
