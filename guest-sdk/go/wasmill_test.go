package wasmill

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"wasmill/internal/abi"
)

func bytesOfKey[K any](key K) string { return string(codecFor[K]("it").encodeKey(key).append(nil)) }

func checkMapKey[K any](t *testing.T, key K, want string) {
	t.Helper()
	if got := bytesOfKey(key); got != want {
		t.Errorf("%v is encoded as %q, want %q", key, got, want)
	}
	if got := codecFor[K]("").decodeKey(keyOfBytes(want)); !reflect.DeepEqual(got, key) {
		t.Errorf("%q is decoded as %v, want %v", want, got, key)
	}
}

func TestMapKeysHaveTheBytesOfTheContract(t *testing.T) {
	type name string
	checkMapKey(t, -1, "i\x7f\xff\xff\xff\xff\xff\xff\xff")
	checkMapKey(t, uint16(258), "i\x80\x00\x00\x00\x00\x00\x01\x02")
	checkMapKey(t, "", "s")
	checkMapKey(t, "12", "s12")
	checkMapKey(t, name("a\"\n<é"), "sa\"\n<é")
	checkMapKey(t, Key(`"ada"`), "sada")
	checkMapKey(t, uint64(math.MaxUint64), "j18446744073709551615")
	checkMapKey(t, Key("\"\u2028\""), "s\u2028")
	checkMapKey(t, 1.5, "j1.5")
	checkMapKey(t, name("\ufffd"), "s\ufffd")
	checkMapKey(t, [2]any{`\ufffd`, json.Number("9007199254740993")}, `j["\\ufffd",9007199254740993]`)
	checkMapKey[any](t, json.Number("9223372036854775807"), "i\xff\xff\xff\xff\xff\xff\xff\xff")
	checkMapKey(t, []string{"<\u2028", `\u2028`}, "j[\"<\u2028\",\"\\\\u2028\"]")
}

func TestAWholeFloatIsTheMapKeyOfTheInteger(t *testing.T) {
	bytesOf := bytesOfKey[any]
	for _, integer := range []int64{2, 0, -7, 1 << 62, math.MinInt64} {
		checkMapKey(t, float64(integer), bytesOf(integer))
	}
	checkMapKey(t, float32(2), bytesOf(2))
	checkMapKey(t, int64(1<<62+1), "i\xc0\x00\x00\x00\x00\x00\x00\x01")
	checkMapKey(t, float64(1<<63), "j9223372036854776000")
	checkMapKey(t, json.Number("-9223372036854775809"), "j-9223372036854775809")
	for _, key := range []any{json.Number("2.0"), json.Number("2E0"), Key("20e-1")} {
		if bytesOf(key) != bytesOf(2) {
			t.Errorf("%v is encoded as %q", key, bytesOf(key))
		}
	}
}

// failureOf returns the message with which work ends its handler, or "".
func failureOf(work func()) (message string) {
	defer func() {
		if caught := recover(); caught != nil {
			message = caught.(failure).Error()
		}
	}()
	work()
	return ""
}

func TestMapKeysThatAreNotUTF8AreRefused(t *testing.T) {
	type name string
	if got := failureOf(func() { bytesOfKey(name("\xc3")) }); !strings.HasPrefix(got, "it is not UTF-8") {
		t.Errorf("a named text gives %q", got)
	}
	for _, key := range []any{"\xc3", name("\xc3"), [2]any{"\\\xc3", 1}, struct{ A string }{"\xff"}} {
		if got := failureOf(func() { bytesOfKey(key) }); !strings.HasPrefix(got, "it is not UTF-8") {
			t.Errorf("%q gives %q", key, got)
		}
	}
	if got := bytesOfKey(Key(`"\ufffd"`)); got != "s\ufffd" {
		t.Errorf("a key that holds the escape is encoded as %q", got)
	}
}

func checkStored[T any](t *testing.T, value T, want string) {
	t.Helper()
	checkStorable[T]("it")
	if got := string(codecFor[T]("").encode(value).appendJSON(nil)); got != want {
		t.Errorf("%v is stored as %s, want %s", value, got, want)
	}
	if got := codecFor[T]("").decode(jsonItem([]byte(want))); !reflect.DeepEqual(got, value) {
		t.Errorf("%s is read as %v, want %v", want, got, value)
	}
}

func TestValuesComeBackAsTheyWereStored(t *testing.T) {
	type sum struct{ Total big.Int }
	type embedding struct{ sum }
	type tree []tree
	checkStored(t, *big.NewInt(7), "7")
	checkStored(t, embedding{sum{*big.NewInt(7)}}, `{"Total":7}`)
	checkStored(t, Duration{time.Minute}, `"60000ms"`)
	checkStored(t, map[string]struct{}{"a": {}}, `{"a":{}}`)
	checkStored(t, tree{{}}, "[[]]")
	checkStored(t, Raw(`{"a":1}`), `{"a":1}`)
	checkStored[any](t, nil, "null")
	checkStored(t, 2.0, "2")
	checkStored(t, new(int64(7)), "7")
	checkStored(t, "a\"\x00", `"a\"\u0000"`)
}

func TestNaNAndTheInfinitiesAreNotStored(t *testing.T) {
	for _, number := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		values := []any{number, float32(number), &number, struct{ Mean float64 }{number}, map[string][]float64{"a": {number}}}
		for _, value := range values {
			for _, write := range []func(){
				func() { appendJSON(nil, value, "it") },
				func() { bytesOfKey(value) },
				func() { codecFor[float64]("it").encode(number) },
			} {
				if got := failureOf(write); !strings.HasPrefix(got, "it cannot be written") {
					t.Errorf("%v gives %q", value, got)
				}
			}
		}
	}
}

// declaringHost takes declarations of state.
type declaringHost struct{ abi.Imports }

func (declaringHost) DeclareState(string, uint32) uint32 { return 0 }
func (declaringHost) SetVersion(_, _, _ uint32)          {}

type hidden struct{ count int }

func (hidden) Add(sum *hidden, _ Ignored) error { sum.count++; return nil }
func (hidden) Merge(*hidden, hidden) error      { return nil }
func (hidden) Result(hidden) (any, error)       { return nil, nil }

func TestStateThatWouldStoreNothingIsRefused(t *testing.T) {
	abi.Host = declaringHost{}
	t.Cleanup(func() { abi.Host = nil })
	s := new(Setup)
	for i, declare := range []func(){
		func() { NewValue[hidden](s, "a") },
		func() { NewValue[map[string][]*hidden](s, "a") },
		func() { NewList[hidden](s, "a") },
		func() { NewMap[hidden, int](s, "a") },
		func() { NewBroadcast[int, hidden](s, "a") },
		func() { NewAggregating(s, "a", func(*hidden, int) {}) },
		func() { AsAggregate(func(*Setup) (hidden, error) { return hidden{}, nil }).start(s) },
	} {
		if got := failureOf(declare); !strings.Contains(got, "wasmill.hidden has no exported field") {
			t.Errorf("declaration %d gives %q", i, got)
		}
	}
}

// gaugeHost has one gauge.
type gaugeHost struct {
	abi.Imports
	value float64
}

func (*gaugeHost) DeclareGauge(string) uint32         { return 0 }
func (h *gaugeHost) SetGauge(_ uint32, value float64) { h.value = value }

func TestAGaugeThatIsDeclaredTwiceHasTheValueThatWasSetLast(t *testing.T) {
	host := new(gaugeHost)
	abi.Host = host
	t.Cleanup(func() { abi.Host = nil })
	s := new(Setup)
	first, second := s.Gauge("level"), s.Gauge("level")
	second.Set(1)
	first.Set(2)
	s.metrics.report()
	if host.value != 2 {
		t.Errorf("got %v, want 2", host.value)
	}
}

// mixed has receivers of both kinds.
type mixed struct{ restored Key }

func (m mixed) OnRecord(*Context, Ignored) error { return errors.New(string(m.restored)) }
func (*mixed) OnTimer(*Context, Timer) error     { return nil }
func (*mixed) Save(*Snapshot) error              { return nil }
func (m *mixed) Restore(key Key, _ Raw) error    { m.restored = key; return nil }

func TestMethodsAreFoundWhateverTheirReceiver(t *testing.T) {
	for i, code := range []Code{
		AsOperator(func(*Setup) (mixed, error) { return mixed{}, nil }),
		AsOperator(func(*Setup) (*mixed, error) { return new(mixed), nil }),
	} {
		var s Setup
		if err := code.start(&s); err != nil || s.timers == nil || s.memory == nil {
			t.Fatalf("operator %d has the timers %v and the memory %v: %v", i, s.timers, s.memory, err)
		}
		s.memory.Restore("7", nil)
		if got := s.onRecord(nil, new(record)).Error(); got != "7" {
			t.Errorf("operator %d sees %q of what was restored", i, got)
		}
	}
}

func TestTimesDoNotWrapAround(t *testing.T) {
	const last = Timestamp(math.MaxInt64)
	got := []Timestamp{
		NoTime.Add(-time.Hour), (last - 1).Add(time.Hour), NoTime.Add(time.Second), last.Add(-time.Second),
	}
	if want := []Timestamp{NoTime, last, NoTime + 1000, last - 1000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFieldsAreSelectedOnlyWhenAllAreKnown(t *testing.T) {
	type tagged struct {
		A int `json:"a,omitempty"`
		B int `json:"-"`
	}
	type untagged struct{ A int }
	type embedding struct{ tagged }
	show := func(names []string, known bool) string {
		if !known {
			return "all"
		}
		return fmt.Sprint(names)
	}
	got := []string{
		show(fieldsOf[tagged]()), show(fieldsOf[Ignored]()), show(fieldsOf[Side[Ignored, tagged]]()),
		show(fieldsOf[untagged]()), show(fieldsOf[embedding]()), show(fieldsOf[time.Time]()),
		show(fieldsOf[map[string]any]()), show(fieldsOf[Side[tagged, Raw]]()),
	}
	if want := []string{"[a]", "[]", "[a]", "all", "all", "all", "all", "all"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDurationsNeedACountAndAUnit(t *testing.T) {
	var d Duration
	if err := json.Unmarshal([]byte(`"7d30m5ms"`), &d); err != nil || d.String() != "168h30m0.005s" {
		t.Errorf("got %v, %v", d, err)
	}
	for _, text := range []string{"", "5", "h", "-1s", "1.5h", "1w", "999999999999999d", "1h30", "106751d1d"} {
		if d.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestDurationsMayHaveSpacesAroundAUnit(t *testing.T) {
	var d Duration
	if err := d.UnmarshalText([]byte("1 h 30m\u00a0")); err != nil || d.Duration != 90*time.Minute {
		t.Errorf("got %v, %v", d, err)
	}
	for _, text := range []string{" 1h", "1m s", "1 1s"} {
		if d.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestLogLinesHaveTheHostsLevelsAndTheirAttributes(t *testing.T) {
	var got []string
	logger := slog.New(newLogHandler(func(level uint32, line string) { got = append(got, fmt.Sprint(level, " ", line)) }))
	logger.Debug("plain text")
	logger.With("a", 1).WithGroup("g").Warn("more", "b", "x y")
	logger.Log(t.Context(), slog.LevelError+9, "worst")
	if want := []string{"0 plain text", `2 more a=1 g.b="x y"`, "3 worst"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
