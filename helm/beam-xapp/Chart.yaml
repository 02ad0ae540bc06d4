apiVersion: v2
name: beam-xapp
description: An O-RAN SC xApp that forecasts angles of arrival and steers beams
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.22.0-0"
keywords: [o-ran, ric, xapp, beamforming]
