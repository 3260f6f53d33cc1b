// What every shape needs.
#pragma once

#include "reports/triage/log.h"
#include "reports/triage/pattern.h"
#include "reports/triage/process.h"
#include "reports/triage/report.h"
#include "reports/triage/text.h"
