package wasmill

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"wasmill/internal/abi"
)

type numbered struct {
	N int64 `json:"n"`
}

func TestCachedStateAgreesWithAModel(t *testing.T) {
	const slots = 4
	dice := rand.New(rand.NewPCG(3, 3))
	var values [slots]int64
	var lists [slots][]int64
	entries := [slots]map[int64]int64{{}, {}, {}, {}}
	check := func(isRight bool, what string) {
		if !isRight {
			t.Errorf("%s differs from the model", what)
		}
	}
	host := startOperator(t, func(s *Setup) handler[numbered] {
		value, list, table := NewValue[int64](s, "value"), NewList[int64](s, "list"), NewMap[int64, int64](s, "map")
		return func(cx *Context, record numbered) error {
			slot, key, fresh := cx.slot, pick(dice, record.N, record.N, dice.Int64N(8)), dice.Int64N(1000)+1
			switch dice.IntN(24) {
			case 0:
				value.Clear(cx)
				list.Clear(cx)
				values[slot], lists[slot] = 0, nil
			case 1:
				table.Clear(cx)
				clear(entries[slot])
			case 2:
				for i := range pick[int64](dice, 5, 5, 5, 40, 40, 300, mostHeld+9) {
					list.Append(cx, i)
					table.Set(cx, i, fresh)
					lists[slot], entries[slot][i] = append(lists[slot], i), fresh
				}
			case 3, 4, 5, 6:
				value.Set(cx, fresh)
				list.Append(cx, fresh)
				table.Set(cx, key, fresh)
				values[slot], lists[slot], entries[slot][key] = fresh, append(lists[slot], fresh), fresh
			case 7, 8:
				table.Delete(cx, key)
				delete(entries[slot], key)
			case 9, 10, 11:
				check(slices.Equal(slices.Collect(list.All(cx)), lists[slot]), "a list")
			case 12, 13, 14:
				all, want := table.All(cx), slices.Sorted(maps.Keys(entries[slot]))
				if dice.IntN(3) == 0 {
					all, want = table.From(cx, key), slices.DeleteFunc(want, func(other int64) bool { return other < key })
				}
				var got []int64
				for key, value := range all {
					check(value == entries[slot][key], "a page's value")
					if got = append(got, key); key%7 == fresh%20 {
						table.Delete(cx, key)
						delete(entries[slot], key)
					}
				}
				check(slices.Equal(got, want), "a map")
			default:
				got, found := table.Get(cx, key)
				check(got == entries[slot][key] && found == (got != 0), "an entry")
				got, found = value.Get(cx)
				check(got == values[slot] && found == (got != 0), "a value")
			}
			return nil
		}
	})
	for range 300 {
		var events []uint32
		var numbers []string
		for range 1 + dice.IntN(40) {
			events, numbers = append(events, dice.Uint32N(slots)), append(numbers, fmt.Sprint(dice.IntN(8)))
		}
		if err := host.call(events, columnOf(numbers...)); err != nil || host.lines != nil || t.Failed() {
			t.Fatal(err, host.lines)
		}
	}
}

func TestWhatIsReadAheadSavesReads(t *testing.T) {
	host := startOperator(t, func(s *Setup) handler[numbered] {
		list, counts := NewList[int64](s, "list"), NewMap[int64, int](s, "map")
		return func(cx *Context, record numbered) error {
			list.Append(cx, record.N)
			cx.Emit([]any{slices.Collect(list.All(cx)), counts.Update(cx, record.N, func(count *int) { *count++ })})
			return nil
		}
	})
	host.call([]uint32{0, 1, 0, 1}, columnOf("5", "5", "6", "5"))
	checkLines(t, host.lines, "0 [[5],1]", "1 [[5],1]", "2 [[5,6],1]", "3 [[5,5],2]")
	if host.reads != 2 {
		t.Errorf("it read %d times, want once for each state", host.reads)
	}
}

func TestLargeEntriesAreNotAllHeld(t *testing.T) {
	const count = 8
	large := strings.Repeat("x", mostHeldBytes/2)
	var texts *Map[int, string]
	host := startOperator(t, func(s *Setup) handler[numbered] {
		texts = NewMap[int, string](s, "map")
		return func(cx *Context, _ numbered) error {
			for key := range count {
				texts.Set(cx, key, large)
			}
			for key := range count {
				if text, _ := texts.Get(cx, key); text != large || len(texts.cache.slots[0].held) > count/2 {
					t.Errorf("entry %d has %d bytes, and %d are held", key, len(text), len(texts.cache.slots[0].held))
				}
			}
			return nil
		}
	})
	host.call([]uint32{0}, columnOf("0"))
}

func TestMapKeysOfSeveralKindsKeepTheirOrder(t *testing.T) {
	host := startOperator(t, func(s *Setup) handler[Ignored] {
		set := NewMap[any, bool](s, "map")
		return func(cx *Context, _ Ignored) error {
			var keys []any
			for key := range set.All(cx) {
				keys = append(keys, key)
			}
			cx.Emit(keys)
			for _, key := range []any{"7", 7, 0.5, "\x00", nil, -1} {
				set.Set(cx, key, true)
			}
			return nil
		}
	})
	const keys = `[-1,7,0.5,null,"\u0000","7"]`
	host.call([]uint32{0, 0})
	checkLines(t, host.lines, "0 null", "1 "+keys)
	host.call([]uint32{0, 0})
	checkLines(t, host.lines, "0 "+keys, "1 "+keys)
}

func TestTwoInputsMayReadTheSameField(t *testing.T) {
	type right struct {
		N *int   `json:"n"`
		S string `json:"s"`
	}
	host := startOperator(t, func(*Setup) handler[Side[numbered, right]] {
		return func(cx *Context, record Side[numbered, right]) error {
			cx.Emit(record)
			return nil
		}
	})
	host.input = 1
	host.call([]uint32{0}, columnOf("7"), columnOf(`"a"`))
	checkLines(t, host.lines, `0 {"Left":null,"Right":{"n":7,"s":"a"}}`)
}

func TestAFailureEndsTheCallOnlyAfterAnEffect(t *testing.T) {
	host := startOperator(t, func(s *Setup) handler[numbered] {
		seen := s.Counter("seen")
		return func(cx *Context, record numbered) error {
			seen.Add(1)
			switch record.N {
			case 1:
				return errors.New("early")
			case 2:
				panic("wild")
			}
			if cx.Emit(record); record.N == 3 {
				return errors.New("late")
			}
			return nil
		}
	})
	host.call(make([]uint32, 5), columnOf("1", "7", "2", "true", ""))
	checkLines(t, host.lines, `1 {"n":7}`, `4 {"n":0}`, "0 failed: early", "2 failed: the guest panicked: wild",
		"3 failed: the record: json: cannot unmarshal bool into Go struct field numbered.n of type int64")
	if host.counted != 2 {
		t.Errorf("%d records are counted, want 2", host.counted)
	}
	if err, _ := host.call(make([]uint32, 3), columnOf("7", "3", "7")).(abi.EventError); err.Event != 1 {
		t.Errorf("got %#v, want the failure of event 1", err)
	}
}
