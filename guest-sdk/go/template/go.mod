module my-operator

go 1.26

require wasmill v0.1.0

replace wasmill => ./.wasmill/sdk
