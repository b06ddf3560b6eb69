package wasmill

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

type scalars struct {
	Text  string    `json:"text"`
	Flag  bool      `json:"flag"`
	Time  Timestamp `json:"time"`
	Ratio float64   `json:"ratio"`
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func randomScalars(dice *rand.Rand) scalars {
	return scalars{
		pick(dice, "", "plain <&>\x7f", "é𝄞", "plain", "\"", "a\\", "\n", "\xff", "\u2028"),
		pick(dice, true, false),
		pick[Timestamp](dice, 0, -7, 100, math.MinInt64, math.MaxInt64),
		pick(dice, 0, math.Copysign(0, -1), 2, -0.1, 1e-6, 9e-7, 1e20, 1e21, dice.Float64()),
	}
}

func TestFlatStructsAreWrittenAsTheLibraryWould(t *testing.T) {
	type keyed struct {
		Key   Key     `json:"key"`
		Ratio float64 `json:"ratio"`
	}
	dice, taken := rand.New(rand.NewPCG(1, 1)), 0
	for range 5000 {
		key := pick[Key](dice, "", `"a"`, `"`, `"a"b"`, "-1", "01", "1.", "1.5", `[1, 2]`)
		value := pick[any](dice, randomScalars(dice), keyed{key, pick(dice, 1, math.NaN(), math.Inf(1))})
		if got, ok := appendFlat(nil, reflect.ValueOf(value)); ok {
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
		if readFlat(text, reflect.ValueOf(&got).Elem()) {
			taken++
			if err := json.Unmarshal(text, &want); err != nil || got != want {
				t.Fatalf("%s is read as %v, want %v, %v", text, got, want, err)
			}
		}
	}
	if taken < 2000 {
		t.Errorf("the short cut took only %d", taken)
	}
}

func TestOtherStructsAreLeftToTheLibrary(t *testing.T) {
	for _, value := range []any{
		struct{}{}, struct{ A int }{}, time.Time{}, Duration{},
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
			A *int `json:"a"`
		}{},
	} {
		if flatFieldsOf(reflect.TypeOf(value)) != nil {
			t.Errorf("%T counts as flat", value)
		}
	}
}
