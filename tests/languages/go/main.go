// The behaviour suite's guest, as tests/languages/README.md specifies it.
package main

import (
	"slices"

	"wasmill"
)

func init() {
	wasmill.Export(wasmill.OneOf(map[string]wasmill.Code{
		"script":    wasmill.AsOperator(openScript),
		"pair":      wasmill.AsOperator(openPair),
		"memory":    wasmill.AsOperator(openMemory),
		"reverse":   wasmill.AsOperator(openReverse),
		"echo":      wasmill.AsOperator(openEcho),
		"columns":   wasmill.AsBatchOperator(openColumns),
		"aggregate": wasmill.AsAggregate(func(*wasmill.Setup) (totals, error) { return totals{}, nil }),
		"function":  wasmill.AsWindowFunction(openListing),
	}))
}

func main() {}

type object = map[string]any

type number struct {
	N int64 `json:"n"`
}

type weight struct {
	Weight int64 `json:"weight"`
}

type stats struct {
	Count int64 `json:"count"`
	Sum   int64 `json:"sum"`
}

func (s *stats) add(n int64) { s.Count, s.Sum = s.Count+1, s.Sum+n }

type pair struct{ sums *wasmill.Value[[2]int64] }

func openPair(s *wasmill.Setup) (pair, error) {
	return pair{wasmill.NewValue[[2]int64](s, "sums")}, nil
}

func (p pair) OnRecord(cx *wasmill.Context, record wasmill.Side[number, weight]) error {
	cx.SetTimer(wasmill.Timer{Time: 4_000_000_000_000})
	p.sums.Update(cx, func(sums *[2]int64) {
		if record.Left != nil {
			sums[0] += record.Left.N
		} else {
			sums[1] += record.Right.Weight
		}
	})
	return nil
}

func (p pair) OnTimer(cx *wasmill.Context, _ wasmill.Timer) error {
	cx.Emit(object{"key": cx.Key(), "sums": orNull(p.sums.Get(cx))})
	return nil
}

// memory has the total under the empty key.
type memory map[wasmill.Key]int

func openMemory(*wasmill.Setup) (memory, error) { return memory{}, nil }

func (m memory) OnRecord(cx *wasmill.Context, _ wasmill.Ignored) error {
	m[cx.Key()]++
	m[""]++
	cx.Emit(object{"key": cx.Key(), "count": m[cx.Key()], "total": m[""]})
	return nil
}

func (m memory) Save(snapshot *wasmill.Snapshot) error {
	for key, count := range m {
		snapshot.Add(key, count)
	}
	return nil
}

func (m memory) Restore(key wasmill.Key, value wasmill.Raw) error {
	var count int
	err := value.Decode(&count)
	m[key] += count
	return err
}

type reverse struct {
	Lag wasmill.Timestamp `json:"lag_ms"`
}

func openReverse(s *wasmill.Setup) (*reverse, error) {
	r := new(reverse)
	return r, s.Config(r)
}

func (r *reverse) OnRecord(cx *wasmill.Context, record wasmill.Raw) error {
	slices.Reverse(record)
	cx.EmitRaw(wasmill.Output{}, record)
	cx.EmitWatermark(cx.Time() - r.Lag)
	return nil
}

type totals struct{}

func (totals) Add(sum *stats, record number) error {
	sum.add(record.N)
	return nil
}

func (totals) Merge(sum *stats, later stats) error {
	*sum = stats{sum.Count + later.Count, sum.Sum + later.Sum}
	return nil
}

func (totals) Result(sum stats) (any, error) { return sum, nil }

type listing struct{ sizes wasmill.Output }

func openListing(s *wasmill.Setup) (listing, error) { return listing{s.Output("sizes")}, nil }

func (l listing) OnWindow(w *wasmill.Window) error {
	var ns []int64
	for record := range wasmill.Records[number](w) {
		ns = append(ns, record.N)
	}
	w.Emit(object{"key": w.Key, "start": w.Start, "end": w.End, "ns": ns})
	w.EmitTo(l.sizes, object{"key": w.Key, "start": w.Start, "size": len(ns)})
	return nil
}
