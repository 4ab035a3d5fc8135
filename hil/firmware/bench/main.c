/* Exercises a bench's instruments. Each line on the UART is a command, known by its first letter, and gets one back. */
#include "chip.h"

volatile int32_t temperature;
volatile uint32_t button_presses;

/* PB0 follows PA0. */
void IRQ6_Handler(void)
{
    REGISTER(0x40013C14) = 1; /* EXTI_PR */
    bool is_high = REGISTER(PORT_A + IDR) & 1;
    pin_write(PORT_B, 0, is_high);
    button_presses += is_high;
}

static void button_start(void)
{
    pin_mode(PORT_B, 0, OUTPUT, 0);
    REGISTER(0x40013C08) = 1; /* EXTI_RTSR */
    REGISTER(0x40013C0C) = 1; /* EXTI_FTSR */
    REGISTER(0x40013C00) = 1; /* EXTI_IMR */
    NVIC_ENABLE(6);
}

__attribute__((noinline)) static void report_weather(bool wants_pressure)
{
    int32_t hundredths, pascals;
    if (!bmp280_read(&hundredths, &pascals)) {
        print("no sensor\n");
        return;
    }
    temperature = hundredths;
    print_value(wants_pressure ? "pressure" : "temperature", wants_pressure ? pascals : hundredths);
}

int main(void)
{
    RCC_AHB1ENR |= 3;
    serial_start();
    button_start();
    print("bench ready\n");
    for (;;) {
        const char *line = serial_read_line();
        switch (line[0]) {
        case 't':
        case 'p':
            report_weather(line[0] == 'p');
            break;
        case 'a':
            print_value("millivolts", adc_millivolts());
            break;
        case 'b':
            print_value("presses", (int32_t)button_presses);
            break;
        case 'w':
            pwm_start(25);
            print("wave on\n");
            break;
        case 'm':
            spi_send();
            print("master done\n");
            break;
        case 's':
            spi_listen();
            print("slave on\n");
            break;
        case 'c':
            print(can_start() ? "can on\n" : "no can\n");
            break;
        case 'h':
            can_send(0x7DF, 2, 0xBEEF, 0);
            print("hello sent\n");
            break;
        default:
            print("echo ");
            print(line);
            print("\n");
        }
    }
}
