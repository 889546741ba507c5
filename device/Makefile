# The examples and the test programs. Firmware needs only src/*.c, with include/ on its path.
# LIBRARY is the folder of libtensorkem.so, which is the examples' KEM.
LIBRARY ?= $(abspath ../build)
BUILD ?= $(LIBRARY)/device

kit := $(wildcard src/*.c)
headers := $(wildcard include/tkd/*.h src/*.h psa/*.h examples/*.h)
common := -std=c99 -pedantic -Wall -Wextra -Wshadow -Wconversion -Werror -Iinclude
host := $(common) -D_DEFAULT_SOURCE -Ipsa -I../include
m4 := arm-none-eabi-gcc $(common) -mcpu=cortex-m4 -mthumb -Os --specs=picolibc.specs
m4_objects := $(kit:src/%.c=$(BUILD)/m4/%.o)
# QEMU's board mps2-an386.
board := --oslib=semihost --crt0=semihost -Wl,--defsym=__flash=0,--defsym=__flash_size=4M \
  -Wl,--defsym=__ram=0x20000000,--defsym=__ram_size=4M,--defsym=__stack_size=8K

.PHONY: all examples drivers fuzzer flags
all: examples drivers
examples: $(BUILD)/sensor $(BUILD)/puf
drivers: $(BUILD)/driver $(BUILD)/driver.elf $(BUILD)/m4/sizes.o
fuzzer: $(BUILD)/fuzzer
flags:
	@echo $(host) -DDRIVER_USES_PSA

$(BUILD)/sensor $(BUILD)/puf: $(BUILD)/%: examples/%.c examples/host.c psa/tkd_psa.c $(kit) $(headers) | $(BUILD)/m4
	$(CC) $(host) -O2 -o $@ $(filter %.c,$^) -L$(LIBRARY) -Wl,-rpath,$(LIBRARY) \
	  -ltensorkem -lmosquitto -lmbedcrypto -lcrypto

$(BUILD)/driver: tests/driver.c psa/tkd_psa.c $(kit) $(headers) | $(BUILD)/m4
	$(CC) $(host) -O2 -DDRIVER_USES_PSA -o $@ $(filter %.c,$^) -lmbedcrypto

$(BUILD)/fuzzer: tests/fuzz.c $(kit) $(headers) | $(BUILD)/m4
	clang $(common) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	  -o $@ $(filter %.c,$^)

$(BUILD)/driver.elf: tests/driver.c $(m4_objects)
	$(m4) $(board) -o $@ $^

vpath %.c src tests
$(BUILD)/m4/%.o: %.c $(headers) | $(BUILD)/m4
	$(m4) -fcallgraph-info=su -c -o $@ $<

$(BUILD)/m4:
	mkdir -p $@
