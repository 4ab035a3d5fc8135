cmake_minimum_required(VERSION 3.21)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(shell C)

add_executable(shell main.c uart.c ../common/rtt.c ../common/startup.c)
set_target_properties(shell PROPERTIES SUFFIX .elf)
target_include_directories(shell PRIVATE ../common)
target_compile_definitions(shell PRIVATE ${FAMILY})
target_compile_options(shell PRIVATE -mthumb -mcpu=${CPU} -g -Og -Wall -Wextra -Werror)
# The smallest of the four chips has 128 KiB of flash and 20 KiB of RAM.
target_link_options(shell PRIVATE -mthumb -mcpu=${CPU} -nostartfiles --specs=nano.specs
  -T${CMAKE_SOURCE_DIR}/../common/link.ld -Wl,--defsym=FLASH_SIZE=128K,--defsym=RAM_SIZE=20K)
