# `make receiver`, `adaptive`, `codec` or `measure` compiles a model, builds the firmware and runs it in QEMU.
PYTHON ?= $(firstword $(wildcard ../../.venv/bin/python) python3)
BUILD ?= build

.PHONY: adaptive receiver codec measure
receiver measure: model = ftn
receiver measure: $(BUILD)/ftn/report.json
adaptive: model = ftn_staged
adaptive: options = --adaptive
adaptive: $(BUILD)/ftn_staged/report.json
codec: model = ae
codec: $(BUILD)/ae/report.json

$(BUILD)/%/report.json: ../models/%.pt
	"$(PYTHON)" -m kan2c compile $< $(options) --target cortex-m4 -o "$(@D)"

# -icount ties the timer to the instructions, so a busy host changes nothing.
adaptive receiver codec measure:
	mkdir -p "$(BUILD)/$@"
	"$(PYTHON)" record_channel.py "$(BUILD)/$(model)" "$(BUILD)/$@/channel.h"
	cmake -B "$(BUILD)/$@" --toolchain cortex-m4.cmake -DAPP=$@ -DMODEL=$(model)
	cmake --build "$(BUILD)/$@"
	timeout 120 qemu-system-arm -machine mps2-an386 -icount shift=5,sleep=off -semihosting \
		-display none -serial none -monitor none -kernel "$(BUILD)/$@/$@"
