package wasmill

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"
)

func checkMapKey[K any](t *testing.T, key K, want string) {
	t.Helper()
	if got := string(encodeMapKey([]byte("left over"), key, "")); got != want {
		t.Errorf("%v is encoded as %q, want %q", key, got, want)
	}
	if got := decodeMapKey[K]([]byte(want), ""); !reflect.DeepEqual(got, key) {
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
	checkMapKey(t, 1.5, "j1.5")
	checkMapKey(t, []string{"<\u2028", `\u2028`}, "j[\"<\u2028\",\"\\\\u2028\"]")
}

func TestTheShortCutForCountsAgreesWithTheLibrary(t *testing.T) {
	for _, text := range []string{"", "0", "07", "-7", "1e2", "999999999999999999", "9999999999999999999"} {
		var want int64
		err := json.Unmarshal([]byte(text), &want)
		if got, ok := smallCount([]byte(text)); ok && (err != nil || got != want) {
			t.Errorf("%q is read as %d, want %d, %v", text, got, want, err)
		}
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
	if err := json.Unmarshal([]byte(`"7d"`), &d); err != nil || d.Duration != 7*24*time.Hour {
		t.Errorf("got %v, %v", d, err)
	}
	for _, text := range []string{"", "5", "h", "-1s", "1.5h", "1w", "999999999999999d"} {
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
