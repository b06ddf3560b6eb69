package main

import (
	"fmt"
	"iter"
	"log/slog"
	"math"
	"slices"
	"time"

	"wasmill"
)

type step struct {
	Op string `json:"op"`
	N  int64  `json:"n"`
	S  string `json:"s"`
}

// script does with state and timers what each record says.
type script struct {
	seq, last          *wasmill.Value[int64]
	list, split, union *wasmill.List[int64]
	byN                *wasmill.Map[int64, int64]
	byS, rules         *wasmill.Map[string, int64]
	byPair             *wasmill.Map[[2]any, int64]
	most               *wasmill.Fold[int64, int64]
	stats              *wasmill.Fold[stats, int64]
	alarms             wasmill.Output
	handled            *wasmill.Counter
	lastN              *wasmill.Gauge
}

func openScript(s *wasmill.Setup) (*script, error) {
	var config struct {
		Version uint16 `json:"version"`
		TTL     int64  `json:"ttl_ms"`
	}
	if err := s.Config(&config); err != nil {
		return nil, err
	}
	versioned := []wasmill.StateOption{wasmill.Version(config.Version)}
	for from := range config.Version {
		raise := func(old int64) (int64, error) { return old + 1000*int64(config.Version-from), nil }
		versioned = append(versioned, wasmill.MigrateFrom(from, raise))
	}
	if config.TTL > 0 {
		versioned = append(versioned, wasmill.EventTimeTTL(time.Duration(config.TTL)*time.Millisecond))
	}
	highest := func(a, b int64) int64 { return max(a, b) }
	return &script{
		seq:     wasmill.NewValue[int64](s, "seq"),
		last:    wasmill.NewValue[int64](s, "last", versioned...),
		list:    wasmill.NewList[int64](s, "list", versioned...),
		byN:     wasmill.NewMap[int64, int64](s, "by_n", versioned...),
		byS:     wasmill.NewMap[string, int64](s, "by_s"),
		byPair:  wasmill.NewMap[[2]any, int64](s, "by_pair"),
		most:    wasmill.NewReducing(s, "most", highest, wasmill.ProcessingTimeTTL(time.Hour)),
		stats:   wasmill.NewAggregating(s, "stats", (*stats).add),
		split:   wasmill.NewSplitList[int64](s, "split"),
		union:   wasmill.NewUnionList[int64](s, "union"),
		rules:   wasmill.NewBroadcast[string, int64](s, "rules"),
		alarms:  s.Output("alarms"),
		handled: s.Counter("handled"),
		lastN:   s.Gauge("last_n"),
	}, nil
}

func (s *script) nextSeq(cx *wasmill.Context) int64 {
	return s.seq.Update(cx, func(seq *int64) { *seq++ })
}

func (s *script) OnRecord(cx *wasmill.Context, step step) error {
	s.handled.Add(1)
	s.lastN.Set(float64(step.N))
	seq, n := s.nextSeq(cx), step.N
	timer := wasmill.Timer{Time: wasmill.Timestamp(n)}
	clockTimer := wasmill.Timer{Domain: wasmill.ProcessingTime, Time: timer.Time}
	switch step.Op {
	case "add":
		s.add(cx, step, seq)
	case "fill":
		for i := range n {
			s.list.Append(cx, i)
			s.byN.Set(cx, i, i)
		}
	case "remove":
		s.last.Clear(cx)
		s.byN.Delete(cx, n)
		s.byS.Delete(cx, step.S)
	case "clear":
		for _, state := range []interface{ Clear(*wasmill.Context) }{
			s.last, s.list, s.split, s.union, s.most, s.stats, s.byN, s.byPair, s.byS,
		} {
			state.Clear(cx)
		}
	case "show":
		s.show(cx, step)
	case "set":
		cx.SetTimer(timer)
	case "cancel":
		cx.CancelTimer(timer)
	case "set-clock":
		cx.SetTimer(clockTimer)
	case "cancel-clock":
		cx.CancelTimer(clockTimer)
	case "log":
		slog.Warn(fmt.Sprint("note ", n))
	case "fail", "panic":
		s.add(cx, step, seq)
		s.show(cx, step)
		cx.SetTimer(timer)
		if step.Op == "panic" {
			panic(fmt.Sprint("refused ", n))
		}
		return fmt.Errorf("refused %d", n)
	default:
		return fmt.Errorf("there is no op %q", step.Op)
	}
	return nil
}

func (s *script) add(cx *wasmill.Context, step step, seq int64) {
	n := step.N
	s.last.Set(cx, n)
	s.list.Append(cx, n)
	s.split.Append(cx, n)
	s.union.Append(cx, n)
	s.most.Add(cx, n)
	s.stats.Add(cx, n)
	s.byN.Set(cx, n, seq)
	s.byPair.Set(cx, [2]any{step.S, n}, n)
	s.byS.Update(cx, step.S, func(sum *int64) { *sum += n })
}

func orNull[T any](value T, present bool) any {
	if present {
		return value
	}
	return nil
}

func entries[K any](all iter.Seq2[K, int64], most int) [][2]any {
	found := [][2]any{}
	for key, value := range all {
		if found = append(found, [2]any{key, value}); len(found) == most {
			break
		}
	}
	return found
}

func (s *script) show(cx *wasmill.Context, step step) {
	cx.Emit(object{
		"key":       cx.Key(),
		"time":      cx.Time(),
		"watermark": orNull(cx.Watermark(), cx.Watermark() != wasmill.NoTime),
		"clock":     cx.Now() > 1_600_000_000_000,
		"seq":       orNull(s.seq.Get(cx)),
		"last":      orNull(s.last.Get(cx)),
		"most":      orNull(s.most.Get(cx)),
		"stats":     orNull(s.stats.Get(cx)),
		"list":      slices.AppendSeq([]int64{}, s.list.All(cx)),
		"split":     slices.AppendSeq([]int64{}, s.split.All(cx)),
		"union":     slices.AppendSeq([]int64{}, s.union.All(cx)),
		"by_n":      entries(s.byN.All(cx), math.MaxInt),
		"by_s":      entries(s.byS.All(cx), math.MaxInt),
		"by_pair":   entries(s.byPair.All(cx), math.MaxInt),
		"rules":     entries(s.rules.All(cx), math.MaxInt),
		"from":      entries(s.byN.From(cx, step.N), 3),
		"rule":      orNull(s.rules.Get(cx, step.S)),
	})
}

func (s *script) OnTimer(cx *wasmill.Context, timer wasmill.Timer) error {
	isEvent := timer.Domain == wasmill.EventTime
	watermark := orNull(cx.Watermark(), isEvent)
	cx.EmitTo(s.alarms, object{"key": cx.Key(), "seq": s.nextSeq(cx), "time": timer.Time, "watermark": watermark})
	if isEvent && timer.Time%5 == 0 {
		cx.SetTimer(wasmill.Timer{Time: timer.Time + 60_001})
	}
	if isEvent && timer.Time%11 == 0 {
		return fmt.Errorf("refused %d", timer.Time)
	}
	return nil
}

func (s *script) OnBroadcast(cx *wasmill.Context, record wasmill.Raw) error {
	var rule struct {
		S string `json:"s"`
		N *int64 `json:"n"`
	}
	if err := record.Decode(&rule); err != nil {
		return err
	}
	if rule.N == nil {
		s.rules.Delete(cx, rule.S)
	} else {
		s.rules.Set(cx, rule.S, *rule.N)
	}
	return nil
}
