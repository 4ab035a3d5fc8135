# A probe-rs target that probe-rs itself lacks, and a pattern for your own: name yours with --target-file.
# Arm's MPS2 board with the AN385 Cortex-M3 image runs from RAM, so there is no flash algorithm.
name: Arm MPS2
variants:
  - name: MPS2-AN385
    cores:
      - name: main
        type: armv7m
        core_access_options: !Arm
          ap: !v1 0
    memory_map:
      - !Ram
        name: SSRAM1
        range:
          start: 0x0
          end: 0x400000
        cores: [main]
        access:
          boot: true
      - !Ram
        name: SSRAM2_3
        range:
          start: 0x20000000
          end: 0x20400000
        cores: [main]
flash_algorithms: []
