// The headers that every log shape needs.
#pragma once

#include "reports/triage/log_parser.h"
#include "reports/triage/log_shape.h"
#include "reports/triage/log_text.h"
#include "reports/triage/process_log.h"
#include "reports/triage/regex.h"
