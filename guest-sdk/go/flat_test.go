package wasmill

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"
)

type scalars struct {
	Text  string    `json:"text"`
	Flag  bool      `json:"flag"`
	Time  Timestamp `json:"time"`
	Ratio float64   `json:"ratio"`
	Maybe *int      `json:"a_name_that_is_too_long_to_be_padded"`
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func randomScalars(dice *rand.Rand) scalars {
	return scalars{
		strings.Repeat("x", dice.IntN(36)) +
			pick(dice, "", "plain <&>\x7f", "é𝄞", "plain", "\"", "a\\", "\n", "\xff", "\u2028") +
			strings.Repeat("y", dice.IntN(10)),
		pick(dice, true, false),
		pick[Timestamp](dice, 0, -7, 100, math.MinInt64, math.MaxInt64),
		pick(dice, 0, math.Copysign(0, -1), 2, -0.1, 1e-6, 9e-7, 1e20, 1e21, dice.Float64()),
		pick(dice, nil, new(dice.IntN(200))),
	}
}

func TestFlatStructsAreWrittenAsTheLibraryWould(t *testing.T) {
	type keyed struct {
		Key   Key     `json:"key"`
		Ratio float64 `json:"ratio"`
	}
	dice, taken := rand.New(rand.NewPCG(1, 1)), 0
	for range 5000 {
		key := pick[Key](dice, "", `"a"`, `"`, `"a"b"`, "-1", "01", "1.", "1.5", `[1, 2]`, `"long enough"`, `"long"enough"`)
		value := pick[any](dice, new(randomScalars(dice)), &keyed{key, pick(dice, 1, math.NaN(), math.Inf(1))})
		pointer := reflect.ValueOf(value)
		room := make([]byte, 0, dice.IntN(100))
		if got, ok := layoutOf(pointer.Type().Elem()).append(room, pointer.UnsafePointer(), `"long enough"`); ok {
			taken++
			if err := encoder.Encode(value); err != nil || string(got)+"\n" != string(encoded) {
				t.Fatalf("got %s, want %s, %v", got, encoded, err)
			}
		}
	}
	if taken < 500 {
		t.Errorf("the short cut took only %d", taken)
	}
}

func TestFlatStructsAreReadAsTheLibraryWould(t *testing.T) {
	dice, taken := rand.New(rand.NewPCG(2, 2)), 0
	for range 50000 {
		text := appendJSON(nil, randomScalars(dice), "")
		for range dice.IntN(3) {
			place, damage := dice.IntN(len(text)), pick(dice, "", "0", "9", "-", ".", "e", ",", "\"", "}", " ", "\\")
			text = []byte(string(text[:place]) + damage + string(text[place+dice.IntN(2):]))
		}
		var got, want scalars
		if codecFor[scalars]("").layout.read(jsonItem(text), unsafe.Pointer(&got)) {
			taken++
			if err := json.Unmarshal(text, &want); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s is read as %v, want %v, %v", text, got, want, err)
			}
		}
	}
	if taken < 2000 {
		t.Errorf("the short cut took only %d", taken)
	}
}

func TestWhatIsNothingButAPointerIsWritten(t *testing.T) {
	type lone struct {
		A *int `json:"a"`
	}
	got := appendJSON(nil, lone{new(1)}, "")
	for _, value := range []any{lone{}, &lone{new(2)}, (*lone)(nil), new("x"), nil} {
		got = appendJSON(append(got, ' '), value, "")
	}
	if want := `{"a":1} {"a":null} {"a":2} null "x" null`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

type chain struct {
	Next *chain `json:"next"`
}

func TestOtherStructsAreLeftToTheLibrary(t *testing.T) {
	for _, value := range []any{
		struct{}{}, struct{ A int }{}, chain{}, time.Time{}, Duration{},
		struct {
			A int `json:"a,omitempty"`
		}{},
		struct {
			A int `json:"-"`
		}{},
		struct {
			A json.Number `json:"a"`
		}{},
		struct {
			A **int `json:"a"`
		}{},
	} {
		if layoutOf(reflect.TypeOf(value)).kind != notFlat {
			t.Errorf("%T counts as flat", value)
		}
	}
}
