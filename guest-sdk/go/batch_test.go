package wasmill

import (
	"strings"
	"testing"

	"wasmill/internal/abi"
)

type amounts struct {
	S []string `json:"s"`
	N []*int64 `json:"n"`
}

type batchHandler func(*Batch, amounts) error

func (h batchHandler) OnBatch(batch *Batch, columns amounts) error { return h(batch, columns) }

func startBatches(t *testing.T, handle func(*Batch, amounts, *Value[int])) *fakeHost {
	return startHost(t, AsBatchOperator(func(s *Setup) (batchHandler, error) {
		value := NewValue[int](s, "value")
		return func(batch *Batch, columns amounts) error {
			handle(batch, columns, value)
			return nil
		}, nil
	}))
}

func TestABatchEmitsARowForEachRecord(t *testing.T) {
	type counted struct {
		Key   []Key       `json:"key"`
		Time  []Timestamp `json:"time"`
		S     []string    `json:"s"`
		N     []*int64    `json:"n"`
		Count []int       `json:"count"`
	}
	host := startBatches(t, func(b *Batch, in amounts, value *Value[int]) {
		b.Emit(counted{b.Keys(), b.Times(), in.S, in.N, value.UpdateEach(b, func(_ int, count *int) { *count++ })})
	})
	host.call([]uint32{0, 1, 0}, columnOf(`"a"`, "", `"é"`), columnOf("4", "", "null"))
	checkLines(t, host.lines,
		`0 {"key":0,"time":0,"s":"a","n":4,"count":1}`,
		`1 {"key":1,"time":1,"s":"","n":null,"count":1}`,
		`2 {"key":0,"time":2,"s":"é","n":null,"count":2}`)
	host.call([]uint32{0}, columnOf(`"\u0000\n"`), columnOf("1"))
	checkLines(t, host.lines, `0 {"key":0,"time":0,"s":"\u0000\n","n":1,"count":3}`)
}

func TestABatchsOutputComesInTheOrderOfItsRows(t *testing.T) {
	type texts struct {
		S []string `json:"s"`
	}
	host := startBatches(t, func(b *Batch, in amounts, _ *Value[int]) {
		b.Emit(texts{in.S})
		b.Row(1).Emit("one")
		b.Row(0).Emit("zero")
		b.Emit(texts{[]string{"y", "z"}})
	})
	host.call([]uint32{0, 0}, columnOf(`"a"`, `"b"`), columnOf("1", "2"))
	checkLines(t, host.lines, `0 {"s":"a"}`, `0 "zero"`, `0 {"s":"y"}`, `1 {"s":"b"}`, `1 "one"`, `1 {"s":"z"}`)
}

func TestAMistakeInABatchNamesNoEvent(t *testing.T) {
	for want, mistake := range map[string]func(*Batch){
		"cannot set or cancel a timer":    func(b *Batch) { b.Row(0).SetTimer(Timer{}) },
		"has no row 1":                    func(b *Batch) { b.Row(1) },
		"has 0 rows, but the batch has 1": func(b *Batch) { b.Emit(amounts{}) },
		"must be a struct":                func(b *Batch) { b.Emit(nil) },
		"must be a slice":                 func(b *Batch) { b.Emit(numbered{}) },
		"must have a `json` tag":          func(b *Batch) { b.Emit(struct{ A []int }{}) },
		"needs a column":                  func(b *Batch) { b.Emit(struct{}{}) },
	} {
		host := startBatches(t, func(b *Batch, _ amounts, _ *Value[int]) { mistake(b) })
		err := host.call([]uint32{0}, columnOf(`"a"`), columnOf("1"))
		if _, isNamed := err.(abi.EventError); err == nil || isNamed || !strings.Contains(err.Error(), want) {
			t.Errorf("got %#v, want %q", err, want)
		}
	}
}
