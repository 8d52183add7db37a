# nlmixr2's FOCEI on one thread, from values near the optimum: DIRECTORY [PROBLEM].
# Without a problem, it writes the phenobarbital data of nlmixr2data to the directory.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
if (length(arguments) == 1) {
  write.csv(nlmixr2data::pheno_sd, "phenobarbital.csv", row.names = FALSE)
  quit()
}
suppressMessages(library(nlmixr2))
rxode2::setRxThreads(1)

models <- list(
  theophylline = function() {
    ini({
      log_ka <- 0; log_cl <- -3; log_v <- -1; sigma <- 1
      eta_ka ~ 0.3; eta_cl ~ 0.3; eta_v ~ 0.3
    })
    model({
      ka <- exp(log_ka + eta_ka); cl <- exp(log_cl + eta_cl); v <- exp(log_v + eta_v)
      d/dt(gut) <- -ka * gut
      d/dt(blood) <- ka * gut - cl / v * blood
      conc <- blood / v
      conc ~ add(sigma)
    })
  },
  phenobarbital = function() {
    ini({
      log_cl <- -5; log_v <- 0; cv <- 0.2
      eta_cl ~ 0.1; eta_v ~ 0.1
    })
    model({
      cl <- exp(log_cl + eta_cl) * WT; v <- exp(log_v + eta_v) * WT
      d/dt(blood) <- -cl / v * blood
      conc <- blood / v
      conc ~ prop(cv)
    })
  },
  saturable = function() {
    ini({
      log_ka <- 0.2; log_vm <- 3.7; log_km <- 0.9; log_v <- 3.7; sigma <- 0.2
      eta_ka ~ 0.1; eta_vm ~ 0.1; eta_v ~ 0.1
    })
    model({
      ka <- exp(log_ka + eta_ka); vm <- exp(log_vm + eta_vm); v <- exp(log_v + eta_v)
      conc <- blood / v
      d/dt(gut) <- -ka * gut
      d/dt(blood) <- ka * gut - vm * conc / (exp(log_km) + conc)
      conc ~ lnorm(sigma)
    })
  }
)

problem <- arguments[2]
records <- read.csv(paste0(problem, ".csv"))
run_focei <- function(...) {
  nlmixr2(models[[problem]], records, "focei", foceiControl(print = 0, calcTables = FALSE, ...))
}
sink(nullfile())
invisible(run_focei(maxOuterIterations = 0, covMethod = ""))  # compiles
times <- system.time(fit <- run_focei())
sink()
cat(sum(times[-3]), fit$objDf[1, "Log-likelihood"], "\n")
