package main

import (
	"errors"
	"slices"

	"wasmill"
)

// echo holds values as Raw, which keeps every digit.
type echo struct {
	last *wasmill.Value[wasmill.Raw]
	all  *wasmill.List[wasmill.Raw]
	seen *wasmill.Map[string, wasmill.Raw]
}

type echoed struct {
	V wasmill.Raw `json:"v"`
	S string      `json:"s"`
}

func openEcho(s *wasmill.Setup) (echo, error) {
	return echo{
		last: wasmill.NewValue[wasmill.Raw](s, "last"),
		all:  wasmill.NewList[wasmill.Raw](s, "all"),
		seen: wasmill.NewMap[string, wasmill.Raw](s, "seen"),
	}, nil
}

func (e echo) OnRecord(cx *wasmill.Context, record echoed) error {
	if record.V == nil {
		return errors.New("no v")
	}
	all := slices.AppendSeq([]wasmill.Raw{}, e.all.All(cx))
	cx.Emit(object{"v": record.V, "last": orNull(e.last.Get(cx)), "all": all, "seen": orNull(e.seen.Get(cx, record.S))})
	e.last.Set(cx, record.V)
	e.seen.Set(cx, record.S, record.V)
	if len(all) == 3 {
		e.all.Clear(cx)
	}
	e.all.Append(cx, record.V)
	return nil
}

type columns struct{ total *wasmill.Value[int64] }

type amounts struct {
	S []string `json:"s"`
	N []int64  `json:"n"`
}

type runningTotals struct {
	Key   []wasmill.Key `json:"key"`
	S     []string      `json:"s"`
	Total []int64       `json:"total"`
}

func openColumns(s *wasmill.Setup) (columns, error) {
	return columns{wasmill.NewValue[int64](s, "total")}, nil
}

func (c columns) OnBatch(batch *wasmill.Batch, records amounts) error {
	for _, n := range records.N {
		if err := refuse(n); err != nil {
			return err
		}
	}
	totals := c.total.UpdateEach(batch, func(row int, total *int64) { *total += records.N[row] })
	batch.Emit(runningTotals{batch.Keys(), records.S, totals})
	return nil
}
