package wasmill

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"wasmill/internal/abi"
)

// signatureOf starts a guest with the one function that export declares.
func signatureOf(t *testing.T, export func()) (string, error) {
	instance = guest{}
	t.Cleanup(func() { instance = guest{} })
	export()
	signatures, err := instance.Signatures()
	return fmt.Sprint(signatures), err
}

// resultsOf calls that function, and returns its columns, counts and failures.
func resultsOf(arguments ...abi.Column) (lines []string) {
	returned, _ := instance.Call(0, uint32(rowsOf(&arguments[0])), arguments)
	for _, column := range returned.Columns {
		lines = append(lines, strings.Join(textsOf(column), " "))
	}
	if len(returned.Counts) > 0 {
		lines = append(lines, fmt.Sprint(returned.Counts))
	}
	for _, failure := range returned.Failures {
		lines = append(lines, fmt.Sprint(failure.Row, " ", strings.Split(failure.Message, "\n")[0]))
	}
	return lines
}

func TestASignatureHasTheFunctionsTypes(t *testing.T) {
	f := func(bool, *uint8, float32, Key) (*string, error) { return nil, nil }
	got, err := signatureOf(t, func() { ExportScalar4("f(a, b, c, d)", f) })
	if want := "[{f 0 [{a 0 false} {b 1 true} {c 2 false} {d 4 false}] [{f 3 true}]}]"; err != nil || got != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
	if err := instance.Open(); err != errOnlyFunctions {
		t.Errorf("opening gives %v", err)
	}
	for _, declaration := range []string{"f", "f(a, b, c)", "f(a, b, c, d", "f(a, b, c, d, e)"} {
		if _, err := signatureOf(t, func() { ExportScalar4(declaration, f) }); err == nil {
			t.Errorf("%q is accepted", declaration)
		}
	}
}

func TestARowOfAScalarFunctionFailsAlone(t *testing.T) {
	signatureOf(t, func() {
		ExportScalar("f(n)", func(n int8) (float64, error) { return []float64{2, math.NaN()}[n], nil })
	})
	checkLines(t, resultsOf(columnOf("0", "1", "2", "300", "0")), "2.0 0.0 0.0 0.0 2.0",
		"1 the result cannot be written as JSON: json: unsupported value: NaN",
		"2 the guest panicked: runtime error: index out of range [2] with length 2",
		"3 the argument `n`: json: cannot unmarshal number 300 into Go value of type int8")
}

func TestAFailedRowOfATableFunctionMakesNone(t *testing.T) {
	type part struct {
		S string  `json:"s"`
		X float64 `json:"x"`
	}
	signatureOf(t, func() {
		ExportTable2("f(s, x)", func(s string, x float64) ([]part, error) { return []part{{"a", x}, {s, 1 / x}}, nil })
	})
	checkLines(t, resultsOf(columnOf(`"b"`, `"c"`, `"\n"`), columnOf("2", "0", "4")),
		`"a" "b" "a" "\n"`, "2.0 0.5 4.0 0.25", "[2 0 2]",
		"1 the result cannot be written as JSON: json: unsupported value: +Inf")
}

type joined struct {
	Text string `json:"text"`
}

func (j *joined) Add(text string) error {
	if j.Text += text; text == "" {
		return errors.New("empty")
	}
	return nil
}

func (j *joined) Merge(later joined) error { return j.Add(later.Text) }
func (j *joined) Result() (string, error)  { return j.Text, nil }

func TestAccumulatorsAreMergedInOrder(t *testing.T) {
	signatureOf(t, func() { ExportAggregate("join(s)", (*joined).Add) })
	checkLines(t, resultsOf(columnOf(`"a"`, `""`)), `{"text":"a"} null`, "1 empty")
	merge := func(accumulators string, finish bool) string {
		merged, _ := instance.MergeAll(0, accumulators, finish)
		return string(merged)
	}
	checkLines(t,
		[]string{merge(`[{"text":"a"},{"text":"b"}]`, false), merge(`[{"text":"a"},{"text":"\n"}]`, true), merge("[]", true)},
		`{"text":"ab"}`, `"a\n"`, `""`)
}
