package main

import (
	"errors"
	"time"

	"wasmill"
)

type payment struct {
	Merchant string `json:"merchant"`
	Country  string `json:"country"`
	Cents    int64  `json:"cents"`
}

type alert struct {
	Card     wasmill.Key `json:"card"`
	Merchant string      `json:"merchant"`
	Country  string      `json:"country"`
	Cents    int64       `json:"cents"`
	Usual    int64       `json:"usual"`
}

type summary struct {
	Card      wasmill.Key `json:"card"`
	Merchants int64       `json:"merchants"`
	Payments  int64       `json:"payments"`
}

// fraud reports large payments to new merchants, and sums up each card's hour.
type fraud struct {
	merchants *wasmill.Map[string, int64]
	recent    *wasmill.List[int64]
	due       *wasmill.Value[wasmill.Timestamp]
}

func openFraud(s *wasmill.Setup) (*fraud, error) {
	return &fraud{
		merchants: wasmill.NewMap[string, int64](s, "merchants"),
		recent:    wasmill.NewList[int64](s, "recent"),
		due:       wasmill.NewValue[wasmill.Timestamp](s, "due"),
	}, nil
}

func (f *fraud) OnRecord(cx *wasmill.Context, p payment) error {
	if p.Cents < 0 {
		return errors.New("the amount is negative")
	}
	payments, isKnown := f.merchants.Get(cx, p.Merchant)
	recent, sum := make([]int64, 0, 8), int64(0)
	for cents := range f.recent.All(cx) {
		recent, sum = append(recent, cents), sum+cents
	}
	if count := int64(len(recent)); !isKnown && count >= 3 && p.Cents*count > 2*sum {
		cx.Emit(alert{cx.Key(), p.Merchant, p.Country, p.Cents, sum / count})
	}
	f.merchants.Set(cx, p.Merchant, payments+1)
	if len(recent) == 8 {
		f.recent.Clear(cx)
		for _, cents := range recent[4:] {
			f.recent.Append(cx, cents)
		}
	}
	f.recent.Append(cx, p.Cents)
	if _, isSet := f.due.Get(cx); !isSet {
		due := cx.Time().Add(time.Hour)
		f.due.Set(cx, due)
		cx.SetTimer(wasmill.Timer{Time: due})
	}
	return nil
}

func (f *fraud) OnTimer(cx *wasmill.Context, _ wasmill.Timer) error {
	hour := summary{Card: cx.Key()}
	for _, payments := range f.merchants.All(cx) {
		hour.Merchants++
		hour.Payments += payments
	}
	cx.Emit(hour)
	f.merchants.Clear(cx)
	f.recent.Clear(cx)
	f.due.Clear(cx)
	return nil
}
