# Time an installed peer on one reference case. Called by peers.py with the case as JSON and the
# folder of its files. Prints the CPU seconds and log-likelihoods of Hp and Hd as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
case <- jsonlite::fromJSON(arguments[1])
settings <- case$settings
suppressMessages(library(case$peer, character.only = TRUE))
path <- function(key) file.path(arguments[2], case[[key]])

profiles <- function(key) euroformix::sample_tableToList(euroformix::tableReader(path(key)))
samples <- profiles("evidence")[case$samples]
references <- profiles("refs")
frequencies <- euroformix::freqImport(path("freq"))[[1]]

fit <- function(side) {
  people <- references[c(unlist(side$known), unlist(side$typed_noncontributors))]
  order <- match(names(people), side$known, nomatch = 0)
  typed <- if (any(order == 0)) which(order == 0)
  if (case$peer == "euroformix") {
    return(calcMLE(side$K, samples, frequencies, people, order, typed, settings$kit,
      DEG = settings$degradation, BWS = settings$bw_stutter, FWS = settings$fw_stutter,
      AT = settings$threshold, pC = settings$dropin_prob, lambda = settings$dropin_lambda,
      fst = settings$theta, maxThreads = 1
    )$fit$loglik)
  }
  calibration <- lapply(jsonlite::fromJSON(path("calibration")), function(own) {
    c(list(AT = own$threshold, markerEff = own$efficiency, nNoiseParam = own$noise_p,
           noiseSizeParam = own$noise_lambda), own$stutter)
  })
  hypothesis <- list(NOC = side$K, condOrder = order, knownRef = typed, fst = settings$theta,
                     minF = settings$min_freq, normalize = settings$normalize)
  inferEvidence(samples, frequencies, people, hypothesis, calibration, settings$kit,
                settings$platform, seed = settings$seed, model = settings$model)$fit$loglik
}

time <- system.time(maxima <- c(fit(case$Hp), fit(case$Hd)))
cat("\n", jsonlite::toJSON(list(seconds = sum(time[1:2]), maxima = maxima), auto_unbox = TRUE), "\n")
