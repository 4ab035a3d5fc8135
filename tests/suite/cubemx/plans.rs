//! What a plan writes, and what it refuses.

use base::files::sha256_hex;
use serde_json::{Value, json};
use stm32_mcp::internals::cubemx::IocFile;
use stm32_mcp::internals::cubemx::summary::Summary;

use super::{BOARD, MEMORY_CHANNELS, assert_says, codes, plan_on};

fn bare(mcu: &str) -> String {
    format!("Mcu.IP0=RCC\nMcu.IPNb=1\nMcu.Name={mcu}\n")
}

/// From text such as `PA9=USART1_TX USART1_RX`.
fn pins(list: &str) -> Value {
    let assignment = |item: &str| match item.split_once('=') {
        Some((pin, signal)) => json!({"pin": pin, "signal": signal}),
        None => json!({"signal": item}),
    };
    json!({"pin_assignments": list.split(' ').map(assignment).collect::<Vec<_>>()})
}

fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

/// Checks that the planned file has each line of `expected`, and no line that starts like one after a `!`.
#[track_caller]
fn planned(source: &str, request: Value, expected: &[&str]) -> String {
    let text = String::from_utf8(plan_on(source, request).unwrap().bytes).unwrap();
    for line in expected {
        let holds = match line.strip_prefix('!') {
            Some(start) => !text.lines().any(|own| own.starts_with(start)),
            None => text.lines().any(|own| own == *line),
        };
        assert!(holds, "{line} does not hold in\n{text}");
    }
    text
}

#[track_caller]
fn refused(source: &str, request: Value, saying: &str) {
    assert_says(&json!(plan_on(source, request).unwrap_err()), saying);
}

#[test]
fn a_plan_lists_its_changes_and_is_identified_by_them() {
    let plan = plan_on(BOARD, json!({"parameter_updates": {"USART2.BaudRate": "9600"}, "diff": true})).unwrap();
    let source = sha256_hex(BOARD.as_bytes());
    let identity = format!(
        r#"{{"path":"/home/\u677f.ioc","source_sha256":"{source}","updates":[["USART2.BaudRate","9600"],["USART2.IPParameters","VirtualMode,BaudRate"]]}}"#
    );
    assert_eq!(plan.plan_id, sha256_hex(identity.as_bytes())[..20]);
    let diff = plan.unified_diff.as_ref().unwrap();
    assert!(diff.contains("板.ioc.planned\n") && diff.contains("\n+USART2.BaudRate=9600\n"));
    let plan = json!(plan);
    assert_eq!(
        plan["changes"][0],
        json!({"key": "USART2.BaudRate", "before": null, "after": "9600", "reason": "parameter"})
    );
    assert_eq!((codes(&plan), &plan["validation_status"]), (vec!["ioc.validation_required"], &json!("not_run")));

    let nothing = plan_on(BOARD, with(pins("pa5=gpio_output"), json!({"enabled_peripherals": ["usart2"]}))).unwrap();
    assert!(nothing.changes.is_empty() && nothing.planned_sha256 == source && nothing.unified_diff.is_none());
}

#[test]
fn signals_bring_their_peripherals_modes_and_aliases() {
    planned(
        BOARD,
        pins(
            "PA9=usart1_tx PA10=USART1_RX PB4=TIM3_CH1 PA15=TIM2_CH1 PA1=ADC1_IN1 PB8=I2C1_SCL PB9=I2C1_SDA PB0=GPIO_EXTI",
        ),
        &[
            "PA9.Signal=USART1_TX",
            "PA9.Mode=Asynchronous",
            "USART1.IPParameters=VirtualMode",
            "PB4.Signal=S_TIM3_CH1",
            "SH.S_TIM3_CH1.0=TIM3_CH1,PWM Generation1 CH1",
            "SH.S_TIM3_CH1.ConfNb=1",
            r"TIM3.Channel-PWM\ Generation1\ CH1=TIM_CHANNEL_1",
            "PA15.Signal=S_TIM2_CH1_ETR",
            "SH.ADCx_IN1.0=ADC1_IN1,IN1",
            "PB9.Mode=I2C",
            "SH.GPXTI0.0=GPIO_EXTI0",
            "Mcu.PinsNb=15",
            "Mcu.IPNb=9",
        ],
    );
    planned(&bare("STM32F030R8Tx"), pins("PA0=ADC1_IN0"), &["PA0.Signal=ADC_IN0", "PA0.Mode=IN0", "Mcu.IP1=ADC"]);
    planned(&bare("STM32F072RBTx"), pins("DAC1_OUT1"), &["SH.COMP_DAC1_group.0=DAC_OUT1,DAC_OUT1"]);
    planned(&bare("STM32L4R5ZITx"), pins("PC0=ADC1_IN1"), &["SH.ADCx_IN1.0=ADC1_IN1,IN1-Single-Ended"]);
    planned(&bare("STM32H743ZITx"), pins("SYS_SWDIO"), &["PA13.Signal=DEBUG_JTMS-SWDIO", "Mcu.IP1=DEBUG"]);
    planned(
        BOARD,
        json!({"enabled_peripherals": ["TIM10", "TIM4", "CRC"]}),
        &[
            "VP_TIM10_VS_ClockSourceINT.Mode=Enable_Timer",
            "VP_TIM4_VS_ClockSourceINT.Mode=Internal",
            "VP_CRC_VS_CRC.Mode=CRC_Activate",
        ],
    );
}

#[test]
fn modes_follow_the_pins_that_come_and_go() {
    let half = planned(BOARD, pins("PB13=SPI2_SCK PB15=SPI2_MOSI"), &["SPI2.Direction=SPI_DIRECTION_1LINE"]);
    planned(&half, pins("PB14=SPI2_MISO"), &["PB13.Mode=Full_Duplex_Master", "SPI2.Direction=SPI_DIRECTION_2LINES"]);

    let pulse = json!({"parameter_updates": {"TIM1.Pulse-PWM Generation1 CH1": "50"}});
    let pwm = planned(BOARD, with(pins("PA8=TIM1_CH1 PA9=TIM1_CH2"), pulse), &[]);
    let paired = [r"TIM1.Pulse-PWM\ Generation1\ CH1\ CH1N=50", "PA7.Mode=PWM Generation1 CH1 CH1N"];
    planned(&pwm, pins("PA7=TIM1_CH1N"), &paired);
    planned(
        &pwm,
        json!({"removed_pins": ["PA8"]}),
        &["TIM1.IPParameters=Channel-PWM Generation2 CH2", "!SH.S_TIM1_CH1"],
    );
    assert_eq!(planned(&pwm, json!({"removed_pins": ["PA8", "PA9"]}), &[]), BOARD);

    let capture = json!({"pin_assignments": [{"pin": "PB6", "signal": "TIM4_CH1", "mode": "Input_Capture1_from_TI1"}]});
    planned(BOARD, capture, &["TIM4.Channel-Input_Capture1_from_TI1=TIM_CHANNEL_1"]);

    let shared = planned(&bare("STM32F407VGTx"), pins("PA1=ADC1_IN1 PA1=ADC2_IN1"), &["SH.ADCx_IN1.1=ADC2_IN1,IN1"]);
    planned(&shared, json!({"removed_peripherals": ["ADC1"]}), &["SH.ADCx_IN1.0=ADC1_IN1", "PA1.Signal=ADCx_IN1"]);
}

#[test]
fn pins_are_relabelled_moved_and_removed_under_the_file_s_spelling() {
    let label = json!({"pin_assignments": [{"pin": "PC13", "signal": "GPIO_EXTI13", "label": "按钮"}], "parameter_updates": {"PC13.GPIO_PuPd": "GPIO_PULLUP"}});
    planned(
        BOARD,
        label,
        &[r"PC13-ANTI_TAMP.GPIO_Label=\u6309\u94AE", "PC13-ANTI_TAMP.GPIOParameters=GPIO_Label,GPIO_PuPd"],
    );
    planned(BOARD, pins("PA5=GPIO_Input"), &["PA5.Signal=GPIO_Input", "PA5.GPIO_Label=LED"]);
    planned(BOARD, with(pins("PA5=SPI1_SCK"), json!({"removed_pins": ["PA5"]})), &["PA5.Signal=SPI1_SCK", "!PA5.GPIO"]);
    let first = planned(BOARD, pins("PA9=USART1_TX PA10=USART1_RX"), &[]);
    planned(&first, pins("PB6=USART1_TX"), &["PB6.Mode=Asynchronous", "!PA9", "Mcu.PinsNb=9"]);
    planned(
        BOARD,
        json!({"removed_peripherals": ["USART2"], "removed_pins": ["PC13"]}),
        &["!USART2", "!PA2", "!SH.", "!Mcu.Pin4", "Mcu.PinsNb=4", "Mcu.IPNb=3", "!Mcu.IP3"],
    );
    let broken = BOARD.replace("Mcu.IP3=", "Mcu.IP7=").replace("PinsNb=7", "PinsNb=9");
    planned(&broken, json!({"toolchain": "CMake"}), &["Mcu.IP7=USART2", "Mcu.PinsNb=9"]);
    planned(&broken, pins("PB0=GPIO_Input"), &["Mcu.IP7=USART2", "Mcu.PinsNb=8"]);
}

#[test]
fn what_is_certainly_wrong_is_refused() {
    for (request, saying) in [
        (pins("PB0=USART1_TX"), "the pins that can are PA9, PB6"),
        (pins("PA5=SPI1_SCK"), "taken by GPIO_Output"),
        (pins("PA2=GPIO_Output"), "taken by USART2_TX"),
        (pins("PB0=GPIO_Output PB0=GPIO_Input"), "taken"),
        (pins("PA9=USART1_TX PB6=USART1_TX"), "twice"),
        (pins("PB13=GPIO_EXTI13"), "EXTI line is taken by PC13"),
        (pins("PB1=GPIO_EXTI2"), "cannot carry"),
        (pins("PK3=GPIO_Output"), "has no pin"),
        (pins("PB10=USART3_TX"), "It has USART1, USART2, USART6"),
        (pins("USART1_FOO"), "is known to carry"),
        (json!({"removed_pins": ["PB1"]}), "not in use"),
        (json!({"removed_peripherals": ["RCC"]}), "every project"),
        (json!({"parameter_updates": {"SPI1.Mode": "x"}}), "not enabled"),
        (json!({"parameter_updates": {"PB1.GPIO_PuPd": "x"}}), "not in use"),
        (json!({"parameter_updates": {"PA5.Signal": "x"}}), "pin_assignments"),
        (json!({"parameter_updates": {"Mcu.IP9": "x"}}), "enabled_peripherals"),
        (json!({"parameter_updates": {"USART2.BaudRate": "1\nPA13.Signal"}}), "line break"),
        (json!({"parameter_updates": {"ProjectManager.UAScriptAfterPath": "a.sh"}}), "would run"),
        (pins("PA7=TIM2_CH1N"), "has no signal"),
        (json!({"parameter_updates": {"NVIC.USART2_IRQn": "true"}}), "Use interrupts"),
        (json!({"project_name": ".."}), "project's name"),
    ] {
        refused(BOARD, request, saying);
    }
}

#[test]
fn what_is_merely_unknown_is_a_warning() {
    for (source, request, code) in [
        (BOARD, "PA1=SYS_WKUP9", "plan.unknown_signal"),
        (BOARD, "PA9=USART1_TX", "plan.incomplete_peripheral"),
        (BOARD, "PC8=SDIO_D0", "plan.unknown_mode"),
        (BOARD, "PC14=GPIO_Input", "plan.unsure_name"),
        (&bare("STM32MP157CACx"), "PA1=GPIO_Output", "plan.unknown_device"),
    ] {
        let plan = json!(plan_on(source, pins(request)).unwrap());
        assert!(codes(&plan).contains(&code), "{plan}");
    }
}

#[test]
fn debug_pins_are_guarded_under_every_spelling() {
    let renamed = BOARD.replace("SYS_JTMS-SWDIO", "DEBUG_SWDIO").replace("Mcu.IP2=SYS", "Mcu.IP2=DEBUG");
    for (source, request) in [
        (BOARD, pins("PA13=GPIO_Output")),
        (BOARD, pins("pa13(JTMS/SWDIO)=GPIO_Output")),
        (BOARD, pins("PA14-BOOT0=GPIO_Input")),
        (BOARD, json!({"removed_pins": ["PA14"]})),
        (BOARD, json!({"parameter_updates": {"PA13.Mode": "x"}})),
        (&renamed, json!({"removed_peripherals": ["DEBUG"]})),
        (&bare("STM32G071RBTx"), pins("PA14=USART2_TX")),
    ] {
        refused(source, request.clone(), "allow_debug_pin_change");
        assert_ne!(planned(source, with(request, json!({"allow_debug_pin_change": true})), &[]), source);
    }
}

#[test]
fn an_f1_peripheral_stays_in_one_remap_group() {
    let f1 = bare("STM32F103C8Tx");
    refused(&f1, pins("PA9=USART1_TX PB7=USART1_RX"), "remap group");
    let usual = planned(&f1, pins("PA9=USART1_TX PA10=USART1_RX"), &[]);
    refused(&usual, pins("PB6=USART1_TX"), "remap group");
    planned(&usual, pins("PB6=USART1_TX PB7=USART1_RX"), &["!PA9", "!PA10"]);
    planned(&f1, pins("USART1_TX USART1_RX PA10=GPIO_Output"), &["PB6.Signal=USART1_TX", "PB7.Signal=USART1_RX"]);
}

#[test]
fn free_pins_are_chosen_for_the_whole_request() {
    // TIM1_CH2 has only PA9, which USART1_TX would take first.
    let plan = plan_on(BOARD, pins("USART1_TX TIM1_CH2 USART2_TX GPIO_EXTI")).unwrap();
    assert_eq!(plan.chosen_pins.iter().map(|chosen| &chosen.pin).collect::<Vec<_>>(), ["PB6", "PA9", "PA2", "PA1"]);
    refused(BOARD, pins("USART1_TX TIM1_CH2 TIM4_CH1"), "together");
    refused(BOARD, pins(&["GPIO_EXTI"; 16].join(" ")), "together");
}

#[test]
fn interrupts_are_named_as_people_name_them() {
    let request = json!({"interrupts": [{"name": "usart2", "priority": 5}, {"name": "PC13"}, {"name": "SysTick", "priority": 0}]});
    let enabled = planned(
        BOARD,
        request,
        &[
            r"NVIC.USART2_IRQn=true\:5\:0\:true\:false\:true\:true\:true\:true",
            r"NVIC.EXTI15_10_IRQn=true\:0\:0\:false\:false\:true\:true\:true\:true",
            r"NVIC.SysTick_IRQn=true\:0\:0\:true\:false\:true\:false\:true\:false",
        ],
    );
    planned(&enabled, json!({"interrupts": [{"name": "USART2_IRQn", "enabled": false}]}), &["!NVIC.USART2"]);
    planned(&enabled, json!({"removed_peripherals": ["USART2"]}), &["!NVIC.USART2"]);
    for (change, saying) in [
        (json!({"name": "USART2", "priority": 16}), "0 to 15"),
        (json!({"name": "USART2", "sub_priority": 1}), "0 to 0"),
        (json!({"name": "I2C1"}), "I2C1_ER, I2C1_EV"),
        (json!({"name": "SPI1"}), "needs SPI1"),
        (json!({"name": "EXTI0"}), "no pin raises"),
        (json!({"name": "USART9"}), "has no interrupt"),
    ] {
        refused(BOARD, json!({"interrupts": [change]}), saying);
    }
}

#[test]
fn dma_requests_get_a_channel_that_serves_them() {
    let both = planned(
        BOARD,
        json!({"dma_requests": [{"request": "USART2_TX"}, {"request": "usart2_rx", "circular": true}]}),
        &[
            "Dma.USART2_TX.0.Instance=DMA1_Stream6",
            "Dma.USART2_TX.0.Direction=DMA_MEMORY_TO_PERIPH",
            "Dma.USART2_RX.1.Instance=DMA1_Stream5",
            "Dma.USART2_RX.1.Mode=DMA_CIRCULAR",
            "Dma.RequestsNb=2",
            r"NVIC.DMA1_Stream5_IRQn=true\:0\:0\:false\:false\:true\:false\:true\:true",
        ],
    );
    assert!(both.contains("3-MX_DMA_Init-DMA-false-HAL-true,4-MX_USART2_UART_Init"));
    let remove = |request| json!({"dma_requests": [{"request": request, "enabled": false}]});
    let one = planned(&both, remove("USART2_TX"), &["Dma.USART2_RX.0.Mode=DMA_CIRCULAR", "!NVIC.DMA1_Stream6"]);
    assert!(!planned(&one, remove("USART2_RX"), &["!Dma.", "!NVIC.DMA", "Mcu.IPNb=4"]).contains("MX_DMA"));
    refused(BOARD, json!({"dma_requests": [{"request": "USART2_TX", "channel": "DMA2_Stream0"}]}), "DMA1_Stream6");
    refused(BOARD, json!({"dma_requests": [{"request": "SPI1_TX"}]}), "needs SPI1");

    let request = with(pins("USART1_TX USART1_RX"), json!({"dma_requests": [{"request": "USART1_RX"}]}));
    let multiplexed = ["Dma.USART1_RX.0.Instance=DMA1_Channel1", "Dma.USART1_RX.0.SyncEnable=DISABLE"];
    planned(&bare("STM32G431RBTx"), request.clone(), &multiplexed);
    let general = planned(&bare("STM32U575ZITx"), request, &["GPDMA1.REQUEST_GPDMACH0=GPDMA1_REQUEST_USART1_RX"]);
    planned(&general, json!({"removed_peripherals": ["USART1"]}), &["!GPDMA1", "!VP_GPDMA1", "!NVIC.GPDMA"]);
}

#[test]
fn each_memory_to_memory_channel_stays_until_it_is_named() {
    let source = format!("{BOARD}{MEMORY_CHANNELS}");
    let both: Vec<_> = MEMORY_CHANNELS.lines().take(4).collect();
    planned(&source, pins("PB0=GPIO_Output"), &both);
    planned(
        &source,
        json!({"dma_requests": [{"request": "USART2_TX"}]}),
        &[&both[..], &["Dma.Request2=USART2_TX"]].concat(),
    );
    refused(&source, json!({"dma_requests": [{"request": "MEMTOMEM", "enabled": false}]}), "DMA2_CH0, DMA2_CH1");
    let first = json!({"dma_requests": [{"request": "MEMTOMEM", "channel": "DMA2_Stream0", "enabled": false}]});
    planned(&source, first, &["Dma.MEMTOMEM.0.Instance=DMA2_Stream1", "Dma.RequestsNb=1", "!Dma.MEMTOMEM.1"]);
}

#[test]
fn every_kind_of_dma_controller_is_read() {
    let on = |channel: &str| json!({"dma_requests": [{"request": "SPI1_TX", "channel": channel}]});
    let spi = planned(&bare("STM32H7S3L8Hx"), pins("SPI1_SCK SPI1_MOSI"), &[]);
    let fast = format!("{spi}HPDMA1.IPParameters=REQUEST_HPDMACH3\nHPDMA1.REQUEST_HPDMACH3=HPDMA1_REQUEST_SPI1_TX\n");
    let listed = |text: &str| Summary::of(&IocFile::from_bytes("a.ioc".as_ref(), text.into())).dma_requests;
    assert_eq!(listed(&fast), ["SPI1_TX on HPDMA1_CH3"]);
    planned(&fast, json!({"removed_peripherals": ["SPI1"]}), &["!HPDMA1.", "!VP_HPDMA1"]);

    let circular = json!({"dma_requests": [{"request": "SPI1_TX", "circular": true}]});
    planned(&fast, circular.clone(), &["HPDMA1.CIRCULARMODE_HPDMACH3=ENABLE"]);
    let tuned = with(circular, json!({"parameter_updates": {"GPDMA1.PRIORITY_GPDMACH0": "DMA_HIGH_PRIORITY"}}));
    let moved =
        ["GPDMA1.PRIORITY_GPDMACH5=DMA_HIGH_PRIORITY", "GPDMA1.CIRCULARMODE_GPDMACH5=ENABLE", "!VP_GPDMA1_VS_GPDMACH0"];
    planned(&planned(&spi, tuned, &[]), on("GPDMA1_Channel5"), &moved);

    let software = spi + "VP_GPDMA1_VS_GPDMACH0.Mode=SIMPLEREQUEST_GPDMACH0\n";
    refused(&software, on("GPDMA1_Channel0"), "taken by MEMTOMEM");
    let h7 = planned(&bare("STM32H743ZITx"), pins("SPI6_SCK SPI6_MOSI"), &[])
        + "Bdma.Request0=SPI6_TX\nBdma.RequestsNb=1\nBdma.SPI6_TX.0.Instance=BDMA_Channel0\n\
           Mdma.MDMA_Channel1.QUADSPI_FIFO_TH.0.Instance=MDMA_Channel1\n";
    assert_eq!(listed(&h7), ["SPI6_TX on BDMA_CH0", "QUADSPI_FIFO_TH on MDMA_CH1"]);
    planned(&h7, json!({"removed_peripherals": ["SPI6"]}), &["!Bdma."]);
}

#[test]
fn a_package_has_only_its_own_pads() {
    let eight_pins = bare("STM32G031J(4-6)Mx");
    refused(&eight_pins, pins("USART2_TX USART2_RX I2C1_SCL I2C1_SDA SPI1_SCK SPI1_MOSI SPI1_MISO"), "pad");
    refused(&eight_pins, pins("PB7=GPIO_Input PB8=GPIO_Input"), "shares a pad with PB7");
    refused(&eight_pins, pins("PA15=GPIO_Output"), "allow_debug_pin_change");
    assert_eq!(plan_on(eight_pins.as_str(), pins(&["GPIO_Input"; 4].join(" "))).unwrap().chosen_pins.len(), 4);
    refused(&eight_pins, pins(&["GPIO_Input"; 5].join(" ")), "together");
    planned(&bare("STM32G071RBTx"), pins("PA9=GPIO_Input PA11=GPIO_Input"), &[r"PA11\ [PA9].Signal=GPIO_Input"]);
    refused(&bare("STM32G431CBTx"), pins("PC4=GPIO_Input"), "has no pin");
    planned(&bare("STM32G431CBUx"), pins("PC4=GPIO_Input"), &["PC4.Signal=GPIO_Input"]);
}

#[test]
fn with_two_cores_each_addition_has_an_owner() {
    let dual = bare("STM32H745ZITx")
        + "Mcu.Context0=CortexM7\nMcu.Context1=CortexM4\nCortexM7.IPs=NVIC1\\:I\nCortexM4.IPs=NVIC2\\:I\n";
    let request = with(pins("USART3_TX USART3_RX"), json!({"interrupts": [{"name": "USART3"}], "context": "CortexM4"}));
    let text = planned(&dual, request, &[r"CortexM4.IPs=NVIC2\:I,USART3\:I", r"CortexM7.IPs=NVIC1\:I"]);
    assert!(text.contains("NVIC2.USART3_IRQn=true"), "{text}");
    assert!(codes(&json!(plan_on(dual, pins("PB0=GPIO_Output")).unwrap())).contains(&"plan.context_assumed"));
}
