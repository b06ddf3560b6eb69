module fraud

go 1.26

require wasmill v0.1.0

replace wasmill => ../../../../guest-sdk/go
